#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Usage: complete.sh FILE... -- WORD...
# Reads the files, and prints what bash would offer for the last word.

while [ "$1" != -- ]; do
	# shellcheck source=/dev/null
	. "$1"
	shift
done
COMP_WORDS=("${@:2}")
COMP_CWORD=$(($# - 2))
COMP_LINE=${COMP_WORDS[*]}
COMP_POINT=${#COMP_LINE}
read -r _ _ function _ < <(complete -p ibs)
"$function" ibs "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\n' "${COMPREPLY[@]}"
