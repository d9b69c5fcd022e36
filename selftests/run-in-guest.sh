#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Usage: run-in-guest.sh rxe|siw SUITE[:OPTION,...]...
#
# Loads the module, runs the suites, unloads it, and checks that the kernel has
# nothing to complain of. Prints TAP, with a "# suite" line before each part.
set -uo pipefail
# shellcheck source=selftests/harness/in-guest.sh
. "$(dirname "$0")/harness/in-guest.sh"
# shellcheck source=selftests/harness/tap.sh
. "$(dirname "$0")/harness/tap.sh"

kmemleak=/sys/kernel/debug/kmemleak

begin() {
	echo "# suite $1"
	number=0
}

run_kunit() {
	insmod "${IBS_MODULE%.ko}_kunit.ko"
	# Each suite is an indented subtest in the kernel log.
	dmesg --notime | sed -n 's/^    # Subtest: /# suite kunit./p; s/^    //p'
	rmmod ibs_kunit
}

run_suite() {
	local name=${1%%:*} options=()
	local program=$IBS_TOP/selftests/scripts/$name.sh

	[[ $1 != *:* ]] || IFS=, read -ra options <<<"${1#*:}"
	if [ "$name" = kunit ]; then
		run_kunit
		return
	fi
	begin "$name"
	[ -e "$program" ] || program=$IBS_TOP/build/selftests/$name
	"$program" "${options[@]}" || echo "# suite exited with $?"
}

no_rdma_objects() {
	# ib_core keeps a queue pair, a completion queue and a domain of its own.
	rdma resource show cm_id
	rdma resource show qp | grep -v GSI
	rdma resource show cq | grep -v ib_core
	rdma resource show pd | grep -v ib_core
	true
}

no_leaks() {
	# An object is reported by the second scan that finds it unchanged, once it is 5 s old.
	sleep 5
	echo scan >$kmemleak && echo scan >$kmemleak && cat $kmemleak
}

intact_slabs() {
	local cache

	for cache in /sys/kernel/slab/kmalloc-cg-*; do
		[ ! -e "$cache" ] || echo 1 >"$cache/validate" || return
	done
}

clean_log() {
	local harmless=(
		-e 'speed is unknown, defaulting to 1000'	# a dummy link
		-e 'loading out-of-tree module taints kernel'
		-e 'hrtimer: interrupt took'			# a slow emulator
		-e 'make_send_cqe: '				# rxe, when a test makes a request fail
	)

	dmesg --level emerg,alert,crit,err,warn | grep -v "${harmless[@]}"
	dmesg | grep -E 'BUG|WARNING|Call Trace|INFO: '
	# Lockdep goes quiet after its first report, and when its tables fill.
	[ ! -e /proc/lockdep_stats ] || grep 'debug_locks: *0' /proc/lockdep_stats
	true
}

dmesg --clear
[ ! -e $kmemleak ] || echo scan=off >$kmemleak
set_up "$1" || exit
for suite in "${@:2}"; do
	run_suite "$suite"
done

begin unload
result rmmod timeout 60 rmmod ibs
result no_rdma_objects no_rdma_objects
if [ "$IBS_KERNEL" = debug ]; then
	result no_leaks no_leaks
else
	result intact_slabs intact_slabs
fi
result clean_log clean_log
plan
