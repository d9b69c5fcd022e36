#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The guest's half of "make demo".
set -euo pipefail
# shellcheck source=selftests/harness/in-guest.sh
. "$(dirname "$0")/harness/in-guest.sh"

examples=$IBS_TOP/build/examples
mebibytes=32

[ -e /sys/module/ibs ] || set_up rxe
echo "Linux $(uname -r) with ibs.ko; software RDMA device: $(rdma link show rxe0/1)"

head -c "${mebibytes}M" /dev/urandom >/run/sent
before=$(rxe_packets rxe0)

start_server "$examples/receive_file" 7000 >/run/received
echo "send_file: $mebibytes MiB to $IBS_ADDRESS over AF_IBS"
"$examples/send_file" "$IBS_ADDRESS" 7000 </run/sent
wait "$server"

sha256sum /run/sent /run/received
cmp /run/sent /run/received
rm /run/sent /run/received

packets=$(($(rxe_packets rxe0) - before))
needed=$((mebibytes * 256))
echo "rxe0 sent $packets packets; the file alone fills $needed of 4 KiB"
[ "$packets" -ge "$needed" ]
echo "The file arrived intact, and RDMA carried it."

echo
echo "chunk_server: one thread, moving data by one-sided RDMA"
start_server "$examples/chunk_server" 7001
trap 'kill "$server"' EXIT
"$examples/chunk_client" "$IBS_ADDRESS" 7001 64 2
