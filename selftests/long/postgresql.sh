#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# PostgreSQL and pgbench, with the server's port converted.
set -uo pipefail
# shellcheck source=selftests/harness/programs.sh
. "$(dirname "$0")/../harness/programs.sh"

# Its user may not be able to reach the cache.
mkdir -p /run/postgres/{data,root}
mount --bind "$IBS_CACHE/servers" /run/postgres/root
chown nobody /run/postgres/data
PATH=/run/postgres/root/usr/lib/postgresql/15/bin:/usr/lib/postgresql/15/bin:$PATH
export PGDATA=/run/postgres/data PGHOST=$IBS_ADDRESS PGUSER=nobody PGDATABASE=postgres
as_nobody=(setpriv --reuid nobody --regid nogroup --clear-groups)
cd /run || exit

query() {
	ibs run psql -XAtc "$1"
}

# Every transaction adds the same amount to an account, a branch and the history.
transactions() {
	local before

	before=$(query 'select count(*) from pgbench_history')
	quietly ibs run pgbench --no-vacuum --client 8 --jobs 2 --transactions 25 "$@" &&
		same "$(query 'select count(*) from pgbench_history')" $((before + 200)) &&
		same "$(query 'select sum(abalance), (select sum(bbalance) from pgbench_branches)
			from pgbench_accounts')" \
			"$(query 'select sum(delta), sum(delta) from pgbench_history')"
}

result initdb quietly "${as_nobody[@]}" initdb --no-sync --no-locale --auth trust
echo "host all all $IBS_ADDRESS/32 trust" >>$PGDATA/pg_hba.conf
"${as_nobody[@]}" ibs run --port 5432 postgres -h '*' -k '' -F -c jit=off \
	-c dynamic_shared_memory_type=mmap 2>/run/postgres/log &
await query 'select 1'
result copy by_rdma_alone 1000000 quietly ibs run pgbench --initialize
result transactions by_rdma_alone $((1400 * 4096)) transactions
result prepared by_rdma_alone $((1400 * 4096)) transactions --protocol prepared
result a_connection_each by_rdma_alone $((1400 * 4096)) transactions --connect
kill $!
wait
umount /run/postgres/root
result nothing_was_logged same "$(grep -E 'ERROR|WARNING|PANIC|could not' /run/postgres/log)" ''
plan
