#!/bin/bash
# Installs the packages that scripts/_guest.sh fetched, in a chroot.
set -eux
export HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive

cp /etc/apt/sources.list /sources.list
container=lxc /debootstrap/debootstrap --second-stage  # or it makes devices, which a user namespace may not
mv /sources.list /etc/apt/sources.list
mountpoint -q /proc || mount -t proc proc /proc

printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
printf 'path-exclude=/usr/share/%s/*\n' doc man locale >/etc/dpkg/dpkg.cfg.d/slim
dpkg-divert --local --rename /usr/sbin/update-initramfs
ln -s /bin/true /usr/sbin/update-initramfs
xargs eatmydata apt-get install -y --no-download --no-install-recommends -o Dpkg::Use-Pty=0 </packages
apt-get clean

echo box >/etc/hostname
printf '127.0.0.1 localhost box\n::1 localhost\n' >/etc/hosts
: >/etc/resolv.conf
# On a busy machine, finding the second disk can take longer than the 90 s that systemd would wait.
printf '/dev/vda / ext4 defaults 0 0\n/dev/vdb /opt/hostd ext4 x-systemd.device-timeout=0 0 0\n' >/etc/fstab
mv /agent.service /etc/systemd/system/
systemctl enable agent
systemctl mask apt-daily{,-upgrade}.timer e2scrub_{all.timer,reap.service} fstrim.timer dpkg-db-backup.timer \
    {serial-getty@,getty@,getty-static}.service
rm /usr/sbin/policy-rc.d /packages /install.sh
