#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Usage: kernel.sh 6.1|6.12|debug|source
#
# Puts a kernel in the cache unless it is there, and prints its directory:
#   vmlinuz   the image
#   build     what "make -C" needs to build a module for it
#   root      holds lib/modules, for a kernel that has modules
# "source" is the unpacked 6.12 tree alone. Packages are unpacked, never
# installed, so the host's own boot set-up is left as it is.
set -euo pipefail
# shellcheck source=selftests/harness/common.sh
. "$(dirname "$0")/common.sh"

# depends PACKAGE PATTERN: the package's direct dependencies that match
depends() {
	apt-cache depends "$1" 2>/dev/null | awk '$1 == "Depends:" { print $2 }' | grep -E "$2"
}

# unpack DIRECTORY PACKAGE...
unpack() {
	local into=$1 deb
	shift

	say "downloading $*"
	mkdir -p debs
	(cd debs && apt-get download -q -o APT::Sandbox::User="$(id -un)" "$@" >&2) || return
	for deb in debs/*.deb; do
		dpkg-deb -x "$deb" "$into" || return
	done
	rm -r debs
}

# A mirror drops a kernel once it is superseded, so old lists get one refresh.
with_current_lists() {
	"$@" && return
	apt_update
	"$@" || die "cannot download the kernel packages"
}

unpack_stock() {
	local image headers parts

	image=$(depends "linux-image-$1" '^linux-image-') || return
	headers=$(depends "linux-headers-$1" '^linux-headers-') || return
	mapfile -t parts < <(depends "$headers" '^linux-(headers|kbuild)-')
	unpack root "$image" "$headers" "${parts[@]}"
}

make_stock() {
	local release

	with_current_lists unpack_stock "$1"
	release=$(basename root/boot/vmlinuz-*)
	release=${release#vmlinuz-}
	[ -e root/lib ] || ln -s usr/lib root/lib
	ln -s "root/boot/vmlinuz-$release" vmlinuz
	ln -s "root/usr/src/linux-headers-$release" build
	sed -i "s| /usr/src/| $PWD/root/usr/src/|" build/Makefile
	depmod -b root "$release"
}

make_source() {
	with_current_lists unpack package linux-source-6.12
	say "unpacking the source"
	mkdir tree
	tar -C tree --strip-components=1 -xf package/usr/src/linux-source-6.12.tar.xz
	rm -r package
}

make_debug() {
	local source dropped

	source=$("$HARNESS/kernel.sh" source)/tree
	# A calling make must not hand its variables or job server to kbuild.
	unset MAKEFLAGS MAKELEVEL
	make -s -C "$source" O="$PWD/build" KCONFIG_ALLCONFIG="$HARNESS/debug.config" allnoconfig >&2
	dropped=$(grep ^CONFIG_ "$HARNESS/debug.config" | grep -vxFf build/.config) &&
		die "this kernel does not take: $dropped"

	say "building the debug kernel, once: about 10 minutes on two cores"
	make -C build -j"$(nproc)" bzImage modules 2>&1 | tee build.log |
		awk '/^  CC / && ++n % 100 == 0 { print "  " n " files compiled"; fflush() }' >&2 ||
		die "the build failed: see $PWD/build.log"
	ln -s build/arch/x86/boot/bzImage vmlinuz
}

case ${1:-} in
6.1) directory=6.1 recipe=(make_stock amd64) ;;
6.12) directory=6.12 recipe=(make_stock 6.12-amd64) ;;
source) directory=source recipe=(make_source) ;;
debug)
	directory=debug-$(grep ^CONFIG_ "$HARNESS/debug.config" | sha256sum | cut -c1-8)
	recipe=(make_debug)
	;;
*) die "unknown kernel '${1:-}': choose 6.1, 6.12 or debug" ;;
esac

mkdir -p "$CACHE"
directory=$CACHE/$directory
exec 9>"$directory.lock"
flock 9
if [ ! -e "$directory/complete" ]; then
	rm -rf "$directory"
	mkdir "$directory"
	cd "$directory"
	"${recipe[@]}"
	touch complete
fi
echo "$directory"
