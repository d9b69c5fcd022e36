#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Sets up AF_IBS and its peers on rxe, and measures each. Prints one line a run:
#   TRANSPORT WORK SIZE COUNT COST EFFORT HOST-SAMPLES ALL-SAMPLES PACKETS [SETTING...]
# Given a command, such as "profile ibs pingpong 64 1000", it runs only that.
set -euo pipefail
# shellcheck source=selftests/harness/in-guest.sh
. "$(dirname "$0")/../harness/in-guest.sh"

programs=$IBS_TOP/build/bench
seconds=1
peers=(rsockets smc)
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
	# A second connection can stall if it comes while the first is still making the link.
	"$programs/stream_bench" smc "$smc_address" pingpong 1 10 >/dev/null
	sleep 1
}

# On one CPU, rsockets is fastest when it does not spin.
set_up_rsockets() {
	mkdir -p /run/etc/rdma/rsocket
	cp -a /etc/ld.so.cache /etc/libibverbs.d /etc/hosts /run/etc/
	echo 0 >/run/etc/rdma/rsocket/polling_time
	mount --bind /run/etc /etc
}

# sampled COMMAND...: sampling costs time, so it has a run of its own
sampled() {
	echo 1 >/proc/host_share
	"$@" >/dev/null
	echo 0 >/proc/host_share
}

# redis_cost TRANSPORT ADDRESS SIZE COUNT: of a GET, with redis-benchmark's 50 clients
redis_cost() {
	local under=("$IBS_TOP/build/bin/ibs" run --native) redis=$IBS_CACHE/servers/usr/bin/redis rate

	[ "$1" != smc ] || under=(env "LD_PRELOAD=$programs/smc_preload.so")
	[ "$1" != upgraded ] || under=()
	"${under[@]}" "$redis-server" --bind "$2" --save '' --protected-mode no >/run/redis.log &
	until grep -q 'Ready to accept' /run/redis.log; do
		kill -0 $! && sleep 0.05 || return
	done
	set -- timeout 120 "${under[@]}" "$redis-benchmark" -h "$2" -d "$3" -n "$4"
	rate=$("$@" -t set,get --csv | sed -n 's/^"GET","\([0-9]*\).*/\1/p')
	sampled "$@" -t get
	kill $! && wait $! && rm /run/redis.log && echo $((1000000000 / rate)) -
}

# thrice COMMAND...: each of the peers can stall for good
thrice() {
	local figures

	for _ in 1 2 3; do
		figures=$("$@") && echo "$figures" && return
		echo "a peer's run failed: $*" >&2
	done
	false
}

# start_ucx WORK SIZE COUNT: the server in the background, and the client's command in $client
start_ucx() {
	local options=(-s "$2" -n "$3" -w $(($3 / 4)) -f -v)

	# Its check of a datagram's destination drops all of rxe's, and it then waits for ever.
	client=(env UCX_UD_VERBS_ETH_DGID_CHECK=n "UCX_TLS=rc_verbs,ud_verbs" UCX_NET_DEVICES=rxe0:1
		UCX_LOG_LEVEL=fatal timeout 120)
	# Its reads hang if they sleep. At the lowest priority, they spin only when rxe is done.
	case $1 in
	tagged) client+=(ucx_perftest -t tag_lat -E sleep -I) ;;
	blocking) client+=(chrt --idle 0 ucx_perftest -t ucp_get -O 1) ;;
	esac
	client+=("${options[@]}")
	"${client[@]}" >/dev/null &
	until ss -Hltn sport = 13337 | grep -q .; do
		kill -0 $! && sleep 0.05 || return
	done
	client+=("$IBS_ADDRESS")
}

# ucx_cost WORK SIZE COUNT: it takes long to start, so the sampler looks at the middle of a run
ucx_cost() {
	local client ways=1 before after

	[ "$1" != tagged ] || ways=2
	start_ucx "$@"
	"${client[@]}" | mawk -F, -v ways=$ways 'END { print $4 * 1000 * ways, "-" }' || return
	wait
	[ "$1" = tagged ] || return 0

	start_ucx "$1" "$2" 100000000 2>/dev/null
	before=$(rxe_packets rxe0)
	"${client[@]}" &>/dev/null &
	while (($(rxe_packets rxe0) - before < 2000)); do
		kill -0 $! && sleep 0.05 || return
	done
	sampled sleep 1
	before=$(rxe_packets rxe0)
	sleep 0.1
	after=$(rxe_packets rxe0)
	jobs -p | xargs kill
	wait
	((after > before + 100))
}

# Closed connections are torn down late, which would count against the next run.
await_teardowns() {
	while [ "$(rdma resource show qp link rxe0/1 | grep -c 'type RC')" != 0 ]; do
		sleep 0.2
	done
}

# measure TRANSPORT WORK SIZE COUNT [SETTING...]
measure() {
	local device=rxe0 address=$IBS_ADDRESS before cost

	[ "$1" != smc ] || device=rxe1 address=$smc_address
	await_teardowns
	before=$(rxe_packets $device)
	case $1:$2 in
	ucx:*) cost=$(thrice ucx_cost "${@:2}") || return 0 ;;
	*:redis) cost=$(redis_cost "$1" "$address" "$3" "$4") ;;
	*:tagged | *:blocking | *:queued | *:flight | *:ring)
		cost=$(timeout 120 "$programs/library_bench" "$address" "${@:2}")
		;;
	smc:* | rsockets:*)
		cost=$(thrice timeout 120 "$programs/stream_bench" "$1" "$address" "${@:2}")
		;;
	*) cost=$(timeout 120 "$programs/stream_bench" "${1/staying/tcp}" "$address" "${@:2}") ;;
	esac
	# The counter is cached for 10 ms.
	sleep 0.1
	echo "${@:1:4}" "$cost" "$(</proc/host_share)" $(($(rxe_packets $device) - before)) "${@:5}"
}

# profile TRANSPORT WORK SIZE COUNT [SETTING...]: instructions of the host's share, by function
profile() {
	local cost host all

	measure "$@" | tee /run/figures
	read -r _ _ _ _ cost _ host all _ </run/figures
	mawk -v share="$((${cost%.*} * host / all))" '{ samples[$0]++ }
		END { for (name in samples)
			printf "%8.0f %s\n", share * samples[name] / NR, name }' \
		/proc/host_profile | sort -rn | sed -n "1,${LINES:-40}p"
}

# compare WORK SIZE COUNT SETTING...: the peers run with each setting, and with none
compare() {
	local peer setting

	measure ibs "${@:1:3}"
	for peer in "${peers[@]}"; do
		measure "$peer" "${@:1:3}"
		for setting in "${@:4}"; do
			measure "$peer" "${@:1:3}" "$setting"
		done
	done
}

# each_stream_row TRANSPORT
each_stream_row() {
	measure "$1" pingpong 64 1000
	measure "$1" pingpong 4096 1000
	measure "$1" epoll 64 1000
	measure "$1" stream 64 100000
	measure "$1" stream 4096 5000
	measure "$1" stream 1048576 32
}

# each_tcp_row TRANSPORT: TCP's cost for small writes changes from run to run with the scheduling.
each_tcp_row() {
	each_stream_row "$1"
	for _ in {1..8}; do
		measure "$1" stream 64 100000
		measure "$1" stream 4096 5000
	done
}

# One that stays is measured before it asks, when it costs most. Plain TCP has no rule set.
compare_upgrades() {
	local set=("$IBS_TOP/build/bin/ibs" set upgrade)

	each_tcp_row tcp
	measure tcp connect 1 1000
	"${set[@]}" --after 2047M
	each_tcp_row staying
	"${set[@]}"
	measure staying connect 1 1000
	"${set[@]}" --after 0
	each_stream_row upgraded
	measure upgraded zerocopy 1048576 32
	measure upgraded scattered 1048576 32
	measure upgraded sendfile 1048576 32
	measure upgraded scattered_file 1048576 32
	measure upgraded redis 64 20000
	"${set[@]}" --clear
}

# perf_rate OPERATION SIZE BATCH
perf_rate() {
	"$IBS_TOP/build/bin/ibs" perf client "$IBS_ADDRESS" --test "$1" --size "$2" --batch "$3" \
		--time "$seconds" --json | sed 's/.*"bytes_per_second": \([0-9.]*\).*/\1/'
}

# qperf_rate OPERATION SIZE
qperf_rate() {
	local report

	report=$(qperf "$IBS_ADDRESS" -cm1 -t "$seconds" -m "$2" -uu "rc_rdma_$1_bw") ||
		! echo "$report" >&2 || return
	sed -n 's/^ *bw *= *\([0-9]*\) bytes.*/\1/p' <<<"$report"
}

# measure_rdma TRANSPORT OPERATION SIZE COMMAND...: COMMAND prints bytes per second
measure_rdma() {
	local before rate

	await_teardowns
	before=$(rxe_packets rxe0)
	rate=$("${@:4}")
	rate=${rate%.*}
	sampled "${@:4}"
	sleep 0.1
	echo "${@:1:3}" $((rate * seconds / $3)) $((1048576 * 1000000000 / rate)) - \
		"$(</proc/host_share)" $(($(rxe_packets rxe0) - before))
}

# compare_rdma OPERATION SIZE BATCH
compare_rdma() {
	measure_rdma ibs "$1" "$2" perf_rate "$@"
	measure_rdma qperf "$1" "$2" qperf_rate "$@"
}

insmod "$IBS_TOP/build/kmod/$IBS_KERNEL/rigs/host_share.ko"
set_up rxe
set_up_smc
set_up_rsockets
ulimit -n 4096
echo advise >/sys/kernel/mm/transparent_hugepage/shmem_enabled
if [ $# != 0 ]; then
	"$@"
	exit
fi

# First, while no peer has buffers cached from another run. Debian 12's
# rsockets has no figure: its raccept() hangs once a few connections are open.
measure ibs idle 1 100
measure smc idle 1 100
compare pingpong 64 1000 nodelay
compare pingpong 4096 1000 nodelay buffer=1048576
compare stream 64 100000 buffer=16384 buffer=1048576
compare stream 4096 5000 buffer=1048576 buffer=4194304
compare stream 1048576 32 buffer=1048576 buffer=4194304
compare connect 1 100 buffer=16384
measure ibs rest 1048576 16
# An rsocket is no descriptor, so epoll cannot wait for it.
peers=(smc)
compare epoll 64 1000 nodelay
compare crowd 64 10000 nodelay buffer=16384
compare redis 64 20000
compare sendfile 1048576 32 buffer=1048576
compare scattered_file 1048576 32 buffer=1048576
measure ibs zerocopy 1048576 32
measure ibs scattered 1048576 32
measure ibs pingpong 1048576 16
for transport in ibs ucx; do
	measure $transport tagged 64 1000
	measure $transport tagged 1048576 16
	measure $transport blocking 4096 2048
done
for work in queued flight ring; do
	measure ibs $work 4096 2048
done
# With those that warm up, 200 and 2,000 are open at the end.
measure ibs hold 1 160
measure ibs hold 1 1600
compare_upgrades

start_server "$IBS_TOP/build/bin/ibs" perf server
# It tells the client its port before it listens, so the client must not run first.
chrt --fifo 1 qperf &
for operation in read write; do
	compare_rdma $operation 4096 32
	compare_rdma $operation 1048576 1
done
