#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Sets up AF_IBS and its peers on rxe, and measures each. Prints one line a run:
#   TRANSPORT WORK SIZE COUNT COST PACKETS [SETTING...]
set -euo pipefail
# shellcheck source=selftests/harness/in-guest.sh
. "$(dirname "$0")/../harness/in-guest.sh"

programs=$IBS_TOP/build/bench
smc_address=198.51.100.1

# SMC-R finds a device for a local peer only if the address and rxe are on lo,
# where rdma_cm finds none. So it gets a twin device.
set_up_smc() {
	ip link set lo mtu 9000
	ip address add "$smc_address/24" dev lo
	rdma link add rxe1 type rxe netdev lo
	load smc
	"$programs/smc_setup" lo rxe1
	sysctl -q net.core.wmem_max=16777216 net.core.rmem_max=16777216
}

# On one CPU, rsockets is fastest when it does not spin.
set_up_rsockets() {
	mkdir -p /run/etc/rdma/rsocket
	cp -a /etc/ld.so.cache /etc/libibverbs.d /run/etc/
	echo 0 >/run/etc/rdma/rsocket/polling_time
	mount --bind /run/etc /etc
}

# measure TRANSPORT WORK SIZE COUNT [SETTING...]
measure() {
	local device=rxe0 address=$IBS_ADDRESS before cost

	[ "$1" != smc ] || device=rxe1 address=$smc_address
	before=$(rxe_packets $device)
	cost=$(timeout 120 "$programs/stream_bench" "$1" "$address" "${@:2}")
	# The counter is cached for 10 ms.
	sleep 0.1
	echo "${@:1:4}" "$cost" $(($(rxe_packets $device) - before)) "${@:5}"
}

# compare WORK SIZE COUNT SETTING...: the peers run with each setting, and with none
compare() {
	local peer setting

	measure ibs "${@:1:3}"
	for peer in rsockets smc; do
		measure $peer "${@:1:3}"
		for setting in "${@:4}"; do
			measure $peer "${@:1:3}" "$setting"
		done
	done
}

set_up rxe
set_up_smc
set_up_rsockets
ulimit -n 4096
if [ $# != 0 ]; then
	exec "$@"
fi

# First, while no peer has buffers cached from another run.
compare idle 1 100
compare pingpong 64 1000 nodelay
compare pingpong 4096 1000 nodelay buffer=1048576
compare stream 64 100000 buffer=16384 buffer=1048576
compare stream 4096 5000 buffer=1048576 buffer=4194304
compare stream 1048576 32 buffer=1048576 buffer=4194304
compare connect 1 100 buffer=16384
