#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# iperf3, with every socket converted.
set -uo pipefail
# shellcheck source=selftests/harness/programs.sh
. "$(dirname "$0")/../harness/programs.sh"

total=$((16 << 20))

# bytes SECTION: from the end of the client's report
bytes() {
	awk -v section="\"$1\":" '$1 == section { found = 1 }
		found && $1 == "\"bytes\":" { print $2 + 0; exit }' /run/iperf.json
}

# The receiver stops counting when the sender is done, as it does on TCP.
moves() {
	local server

	rm -f /run/iperf.log
	ibs run iperf3 --server --one-off --forceflush >/run/iperf.log 2>&1 &
	server=$!
	await grep -q listening /run/iperf.log || return
	ibs run iperf3 --client "$IBS_ADDRESS" --bytes $total --json "$@" >/run/iperf.json &&
		wait $server && ! grep -q '"error"' /run/iperf.json &&
		[ "$(bytes sum_sent)" -ge $total ] && [ "$(bytes sum_received)" -ge $((total / 2)) ] ||
		! tail -n 40 /run/iperf.json /run/iperf.log
}

result one_stream by_rdma_alone $((total / 2)) moves
result parallel by_rdma_alone $((total / 2)) moves -P 4
result reverse by_rdma_alone $((total / 2)) moves -R
result zero_copy by_rdma_alone $((total / 2)) moves -Z
result window_mss_and_no_delay by_rdma_alone $((total / 2)) moves -w 100K -M 8000 -N
plan
