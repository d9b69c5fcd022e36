#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Usage: packages.sh GROUP...
# Names and installs the Debian packages that are missing for each group.
set -euo pipefail
# shellcheck source=selftests/harness/common.sh
. "$(dirname "$0")/common.sh"

declare -A groups=(
	[guest]="gcc libc6-dev make python3 qemu-system-x86 busybox-static cpio
		kmod iproute2 xz-utils libelf1 libssl3 libmnl-dev procps"
	[test]="liburing-dev librdmacm-dev ibverbs-providers bc bison flex libelf-dev
		libssl-dev perl gcc-multilib g++ pkgconf python3-yaml python3-jsonschema
		libibumad-dev clang libclang-rt-dev llvm-14 python3-cffi python3-numpy python3-dev
		python3-pip python3-setuptools python3-wheel"
	[programs]="redis-tools iperf3 apache2-utils curl libpython3.11-testsuite libpcre2-8-0
		postgresql-client-15 libxml2 libicu72 libldap-2.5-0 openssh-client nftables"
	[packaging]="build-essential libmnl-dev pkgconf dpkg-dev debhelper dh-dkms dkms pahole
		lintian git mandoc man-db bash-completion dh-python pybuild-plugin-pyproject
		python3-cffi python3-dev python3-setuptools python3-venv python3-wheel"
	[arm64]="qemu-system-arm binutils-aarch64-linux-gnu"
	[bench]="librdmacm-dev ibverbs-providers qperf ucx-utils"
	[lint]="sparse shellcheck flake8 mypy perl"
)

command -v dpkg-query >/dev/null || die "the harness needs Debian 12"

missing=()
for group; do
	for package in ${groups[$group]}; do
		status=$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) || true
		grep -qx installed <<<"$status" || missing+=("$package")
	done
done
[ ${#missing[@]} -gt 0 ] || exit 0

say "missing, and about to be installed with apt: ${missing[*]}"
apt_update
as_root env DEBIAN_FRONTEND=noninteractive \
	apt-get install -y -q --no-install-recommends "${missing[@]}" >&2
