#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# The guest's first process. Runs /command in a read-only view of the host's
# files, with its output on ttyS1, and writes its exit status to ttyS2.

/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do
	[ ! -e "$module" ] || insmod "$module"
done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t debugfs debug /host/sys/kernel/debug
mount -t cgroup2 cgroup /host/sys/fs/cgroup
mount -t devtmpfs dev /host/dev
ln -s /proc/self/fd /dev/fd
mount -t tmpfs run /host/run
cp /command /host/run/command

[ -e /interactive ] || stty -F /dev/ttyS1 raw -echo
setsid -c chroot /host /bin/bash /run/command </dev/ttyS1 >/dev/ttyS1 2>&1
echo $? >/dev/ttyS2
reboot -f
