#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# ibs perf, with one server for all of it.
set -uo pipefail
# shellcheck source=selftests/harness/in-guest.sh
. "$(dirname "$0")/../harness/in-guest.sh"
# shellcheck source=selftests/harness/tap.sh
. "$(dirname "$0")/../harness/tap.sh"

ibs=$IBS_TOP/build/bin/ibs
client=("$ibs" perf client "$IBS_ADDRESS")

json_run() {
	"${client[@]}" --time 0.2 --json "$@" >>/run/perf.json
}

check_json() {
	python3 -I -S - <<-'END'
	import json
	runs = [json.loads(line) for line in open("/run/perf.json")]
	assert len(runs) == 14
	for run in runs:
	    times = run["latency_us"]
	    assert 0 < times["p50"] <= times["p90"] <= times["p99"] <= times["p999"] <= times["max"]
	    assert run["operations"] > 0 and run["operations"] % run["batch"] == 0
	    moved = run["operations"] * run["size"] * (2 if run["test"] in ("pingpong", "tagged") else 1)
	    if run["test"] in ("connect", "register"):
	        assert "bytes_per_second" not in run
	    else:
	        assert abs(run["bytes_per_second"] * run["seconds"] / moved - 1) < 0.001
	assert [run["size"] for run in runs if run["verified"]] == [3001] * 7
	END
}

text_output() {
	"${client[@]}" --test write --size 16K --time 1.2 >/run/output 2>/run/progress &&
		grep -q ' s  .*operations/s' /run/progress && grep -q 'of 16384 bytes' /run/output &&
		grep -q '^throughput: .*MB/s' /run/output && grep -q 'p99.9 ' /run/output
}

a_killed_client() {
	timeout -s KILL 1 "${client[@]}" --test read --time 60 >/dev/null 2>&1
	quietly "$ibs" perf client localhost --time 0.1
} 2>/dev/null

a_stranger() {
	head -c 24 /dev/zero | "$IBS_TOP/build/examples/send_file" "$IBS_ADDRESS" 18527 2>/dev/null
	quietly "$ibs" perf client "$IBS_ADDRESS6" --time 0.1 && grep -q Protocol /run/server.log
}

# A plan for a verified stream of 8 bytes a time, and then the wrong bytes.
wrong_data() {
	printf 'IBP1\0\0\0\1\0\0\0\0\0\0\0\10\0\0\0\1\0\0\0\1not this' |
		"$IBS_TOP/build/examples/send_file" "$IBS_ADDRESS" 18527 2>/dev/null
	quietly "${client[@]}" --time 0.1 && grep -q 'Verification failed' /run/server.log
}

result nobody_listens fails 1 'nobody listens' "${client[@]}"
start_server "$ibs" perf server
rm -f /run/perf.json
for test in pingpong stream write read connect register tagged; do
	result "$test" json_run --test $test
	result "${test}_verified" json_run --test $test --size 3001 --batch 3 --verify
done
result json check_json
result text text_output
result the_server_survives_a_killed_client a_killed_client
result the_server_survives_a_stranger a_stranger
result verify_finds_wrong_data wrong_data
result memlock fails 1 'ulimit -l' prlimit --memlock=4096 \
	setpriv --bounding-set -ipc_lock "${client[@]}" --test write
for bad in size=0 size=-1 size=2G size=1x time=0 time=nan batch=65537 test=fast port=70000; do
	result "refuses_$bad" fails 2 "'${bad#*=}'" "${client[@]}" "--$bad"
done
result refuses_too_much fails 2 '1 GiB' "${client[@]}" --size 1G --batch 2
result needs_a_host fails 2 Usage "$ibs" perf client
kill "$server"
wait "$server" 2>/dev/null
plan
