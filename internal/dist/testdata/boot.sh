#!/bin/sh
# Boots systemd on a throw-away root, in namespaces that the caller has made. It sees the machine's /usr through an overlay,
# and nothing else of it. It starts the journal alone, and cannot change the kernel's settings.
#
#   boot.sh EMPTY_FOLDER FOLDER_FOR_/mnt
set -eu
[ $$ = 1 ] || { echo "This must be the first process of new namespaces." >&2; exit 1; }
umask 022
mount --make-rprivate /
mount -t tmpfs -o mode=755 root "$1"
cd "$1"

mkdir -p usr dev etc mnt proc root run sys tmp var/tmp var/log var/lib/dpkg .upper .work .old
chmod 1777 tmp var/tmp
mount -t overlay -o "lowerdir=/usr,upperdir=$1/.upper,workdir=$1/.work" usr usr
for name in bin sbin lib lib64; do ln -s "usr/$name" "$name"; done
mount --bind -o ro "$2" mnt
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sys sys
mount -t cgroup2 cgroup sys/fs/cgroup
mount -t bpf -o mode=700 bpf sys/fs/bpf
mount -t tmpfs -o mode=755 dev dev
for name in null zero full random urandom tty ptmx; do cp -a "/dev/$name" dev; done

mkdir dev/pts dev/shm
mount -t devpts -o newinstance pts dev/pts

printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/sh >etc/passwd
printf '%s\n' root:x:0: adm:x:4: nogroup:x:65534: >etc/group
tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
dpkg-query --status passwd >var/lib/dpkg/status
touch etc/login.defs

units=usr/lib/systemd/system
rm -rf $units/*.wants $units/levee.service usr/lib/systemd/system-generators usr/local/lib/systemd usr/sbin/policy-rc.d usr/local/bin/levee usr/bin/levee
mkdir $units/sysinit.target.wants
ln -s ../systemd-journald.service $units/sysinit.target.wants
ln -sf /dev/null $units/systemd-journald-audit.socket

pivot_root . .old
cd /
umount --lazy /.old
exec env -i container=levee-test setpriv --bounding-set=-sys_boot,-sys_time,-sys_module,-sys_rawio /usr/lib/systemd/systemd --unit=multi-user.target
