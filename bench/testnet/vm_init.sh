#!/bin/sh
# The first process of a soft-RoCE guest. It mounts the host's files, then reads the names of jobs
# from the console and runs each one in the background. See vm.py.
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do
    insmod "$module"
done

# Writes go to the guest's memory, so the host's /tmp stays visible and is writable too.
mkdir -p /dev /host /scratch /guest /control
mount -t devtmpfs devtmpfs /dev
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose host /host
mount -t 9p -o $options control /control
mount -t tmpfs tmpfs /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work overlay /guest
mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount --bind /dev /guest/dev
mkdir /guest/dev/shm
mount -t tmpfs tmpfs /guest/dev/shm
ln -s /proc/self/fd /guest/dev/fd
mount -t 9p -o $options shared "/guest$(cat /control/shared-path)"

stty -echo
touch /control/booted
set +e
while read -r job; do
    (
        chroot /guest /bin/sh -c "$(cat "/control/$job.sh")" </dev/null \
            >"/control/$job.out" 2>"/control/$job.err"
        echo $? >"/control/$job.status"
    ) &
done
