#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Usage: guest.sh COMMAND...
# Sets up AF_IBS and its peers on rxe, and runs COMMAND.
set -euo pipefail
# shellcheck source=selftests/harness/in-guest.sh
. "$(dirname "$0")/../harness/in-guest.sh"

set_up rxe

# SMC-R finds a device for a local peer only if the address and rxe are on lo,
# where rdma_cm finds none. So it gets a twin device.
export SMC_ADDRESS=198.51.100.1
ip link set lo mtu 9000
ip address add "$SMC_ADDRESS/24" dev lo
rdma link add rxe1 type rxe netdev lo
load smc
"$IBS_TOP/build/bench/smc_setup" lo rxe1

# On one CPU, rsockets is fastest when it does not spin.
mkdir -p /run/etc/rdma/rsocket
cp -a /etc/ld.so.cache /etc/libibverbs.d /run/etc/
echo 0 >/run/etc/rdma/rsocket/polling_time
mount --bind /run/etc /etc

sysctl -q net.core.wmem_max=16777216 net.core.rmem_max=16777216
ulimit -n 4096
exec "$@"
