#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# nginx under rules: ports 8080 and 8081 on AF_IBS, and an upstream on TCP.
set -uo pipefail
# shellcheck source=selftests/harness/programs.sh
. "$(dirname "$0")/../harness/programs.sh"

home=/run/nginx
url=http://$IBS_ADDRESS

# configure WORD: what /word answers
configure() {
	cat >$home/nginx.conf <<-END
	daemon off;
	user nobody nogroup;
	worker_processes 3;
	pid pid;
	error_log error.log warn;
	events { worker_connections 256; }
	http {
		$(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
		access_log off;
		sendfile on;
		tcp_nopush on;
		proxy_max_temp_file_size 0;
		root files;
		server {
			listen 8080 deferred;
			listen [::]:8081 reuseport;
			location /word { return 200 $1; }
			location /worker { return 200 "worker \$pid\n"; }
			location /by_tcp/ { proxy_pass http://127.0.0.1:9090/; }
			location /by_ibs/ { proxy_pass $url:8080/; }
		}
		server { listen 127.0.0.1:9090; }
	}
	END
}

fetch() {
	ibs run curl --silent --show-error --fail --max-time 120 "$@"
}

answers() {
	same "$(fetch "$url:8080/word")" "$1"
}

downloads() {
	fetch "$url:8080/$1" | cmp - $home/files/large
}

# load REQUESTS OPTION... URL: ab also checks the length of each answer
load() {
	ibs run ab -q -s 120 -n "$@" >/run/load.log 2>&1 &&
		grep -q "^Complete requests: *$1$" /run/load.log &&
		grep -q '^Failed requests: *0$' /run/load.log && ! grep -q Non-2xx /run/load.log ||
		! cat /run/load.log
}

reuseport_spreads() {
	same "$(fetch -H 'Connection: close' "http://[$IBS_ADDRESS6]:8081/worker?[1-60]" |
		sort -u | wc -l)" 3
}

a_reload_under_load() {
	local client

	(
		until [ -e $home/reloaded ]; do
			load 40 -c 8 "$url:8080/small" && touch $home/loaded || exit
		done
	) &
	client=$!
	await test -e $home/loaded && configure new && kill -HUP "$(<$home/pid)" && await answers new
	touch $home/reloaded
	wait $client && answers new
}

a_tcp_upstream() {
	local before

	before=$(tcp_segments)
	downloads by_tcp/large && [ "$(tcp_segments)" -gt "$before" ]
}

tcp_is_refused() {
	curl --silent "$url:8080/word"
	same $? 7
}

mkdir -p $home/files
head -c 6000000 /dev/urandom >$home/files/large
head -c 20000 /dev/urandom >$home/files/small
configure old
ibs run --port 8080,8081 nginx -p $home -c nginx.conf -e error.log &
await answers old
result sendfile by_rdma_alone 6000000 downloads large
result keep_alive by_rdma_alone 8000000 load 400 -c 20 -k "$url:8080/small"
result reuseport_spreads_over_the_workers by_rdma_alone 100000 reuseport_spreads
result a_reload_under_load by_rdma_alone 800000 a_reload_under_load
result a_proxy_to_tcp by_rdma 6000000 a_tcp_upstream
result a_proxy_to_ibs by_rdma_alone 12000000 downloads by_ibs/large
result a_converted_port_is_not_on_tcp tcp_is_refused
kill -QUIT "$(<$home/pid)"
wait
result nothing_was_logged cat $home/error.log
plan
