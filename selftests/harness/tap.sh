# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# TAP for tests that are shell scripts.

number=0

# result NAME COMMAND...: one test, which fails if the command fails or prints
result() {
	local output

	if output=$("${@:2}" 2>&1) && [ -z "$output" ]; then
		echo "ok $((++number)) $1"
	else
		head -n 150 <<<"$output" | sed 's/^/# /'
		echo "not ok $((++number)) $1"
	fi
}

# quietly COMMAND...: shows the command's output only if it fails
quietly() {
	"$@" >/run/output 2>&1 || ! cat /run/output
}

# fails STATUS TEXT COMMAND...
fails() {
	"${@:3}" >/run/output 2>&1
	[ $? = "$1" ] && grep -q -- "$2" /run/output || ! cat /run/output
}

# plan: after the last result
plan() {
	echo "1..$number"
}
