#!/bin/bash
# Run once in the booted guest: adds the owner, the stand-ins, and the container image `box`.
set -euo pipefail

useradd --create-home --uid 1000 --shell /bin/bash --groups docker,sudo,systemd-journal owner
echo 'owner ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/owner
loginctl enable-linger owner
systemctl disable --quiet nfs-server nfs-blkmap  # the tests that need it start it
ln -s /opt/hostd/venv/bin/hostd{,-ffmpeg} /usr/local/bin/
for program in /opt/hostd/bin/*.py; do install "$program" "/usr/local/bin/$(basename "$program" .py)"; done

# The image is the guest's own Python, bash and busybox, with the stand-ins.
root=$(mktemp -d -p /dev/shm)
chmod 755 "$root"
mkdir -p "$root"/{usr/bin,usr/lib,usr/lib64,etc,root}
mkdir -m 1777 "$root/tmp"
ln -s usr/bin usr/lib usr/lib64 "$root/"
ldd /usr/bin/{python3,bash} /usr/lib/python3.11/lib-dynload/*.so | grep -o '\s/lib[^ ]*' | sed 's,^\s,/usr,' | sort -u |
    xargs cp -rL --preserve=timestamps --parents -t "$root" /usr/bin/{python3,bash,busybox} /usr/lib/python3.11 \
        /opt/hostd/captures /usr/local/bin/{vllm,eat}
chroot "$root" /usr/bin/busybox --install -s /usr/bin
tar -cf /dev/shm/box.tar -C "$root" .
path='ENV PATH=/usr/local/bin:/usr/bin'
docker import --change "$path" /dev/shm/box.tar box

# There is no network, so podman's containers share the guest's.
printf '[containers]\nnetns = "host"\n' >/etc/containers/containers.conf
su --login owner -c "podman import --quiet --change '$path' /dev/shm/box.tar localhost/box"
