# Builds the guest for $GUEST_ARCH in $image: Debian 12 with systemd, Docker, podman and NFS. Sourced after _system.sh.
# A layer's name holds a digest of what it is made from, so it is built once, and clones can share a cache.
#
#   debian-*/        the packages, a kernel and an initrd
#   system-*.img     that, with the owner and the container image `box`
#   venv-*/          hostd's dependencies. The tests add hostd itself, from the working tree, at each boot

packages=(
    "linux-image-cloud-$GUEST_ARCH" systemd systemd-sysv udev dbus dbus-user-session libpam-systemd polkitd sudo
    docker.io tini apparmor iptables podman crun uidmap nfs-kernel-server
    python3 procps iproute2 util-linux-extra curl busybox-static
)
inside=tests/guest/inside

digest() { sha256sum | cut -c1-10; }

# Packages are fetched here, and installed in a chroot by $inside/install.sh.
fetch_debian() {
    local root=$1/root
    eatmydata debootstrap --foreign --arch "$GUEST_ARCH" --variant=minbase --include=eatmydata bookworm "$root" >"$1/log"
    mkdir -p "$root"/etc/apt/{apt.conf,preferences,sources.list}.d "$root/opt/hostd"
    sed -n 's/^DEF_MIRROR="\(.*\)"$/deb \1 bookworm main/p' "$(command -v debootstrap)" >"$root/etc/apt/sources.list"
    printf '%s\n' "Dir \"$root\";" "Dir::State::status \"/dev/null\";" 'APT::Sandbox::User "root";' \
        "APT::Architecture \"$GUEST_ARCH\";" "APT::Architectures { \"$GUEST_ARCH\"; };" 'Acquire::Languages "none";' \
        'Dir::Etc::Trusted "/usr/share/keyrings/debian-archive-keyring.gpg";' >"$1/apt.conf"
    APT_CONFIG=$1/apt.conf apt-get update -qq
    APT_CONFIG=$1/apt.conf apt-get install -y -qq --download-only --no-install-recommends "${packages[@]}"
    echo "${packages[*]}" >"$root/packages"
    cp "$inside/install.sh" "$inside/agent.service" "$root/"
}

# Debian 12 has only the old docker-compose. Debian 13's `docker compose` plugin runs on it.
fetch_compose() {
    local apt=(env "APT_CONFIG=$1/apt.conf" apt-get -qq -o "Dir::Etc::SourceList=$1/compose/sources.list"
        -o "Dir::State::Lists=$1/compose/lists")
    mkdir -p "$1/compose/lists/partial"
    sed 's/bookworm/trixie/' "$1/root/etc/apt/sources.list" >"$1/compose/sources.list"
    (cd "$1/compose" && "${apt[@]}" update && "${apt[@]}" download docker-compose && dpkg-deb -x ./*.deb .)
    install -D -t "$1/root/usr/libexec/docker/cli-plugins" "$1/compose/usr/libexec/docker/cli-plugins/docker-compose"
}

# An initrd that only mounts the disk. Debian's own takes minutes to make under emulation.
make_initrd() {
    local debs=$1/root/var/cache/apt/archives kernel=$1/kernel initrd=$1/initrd.d version
    dpkg-deb -x "$debs"/linux-image-[0-9]*.deb "$kernel"
    dpkg-deb -x "$debs"/busybox-static_*.deb "$initrd"
    cp "$kernel"/boot/vmlinuz-* "$1/vmlinuz"
    version=$(ls "$kernel/lib/modules")
    depmod -b "$kernel" "$version"
    {
        echo '#!/bin/busybox sh'
        modprobe -d "$kernel" -S "$version" --show-depends -a virtio_pci virtio_blk crc32c_generic ext4 |
            awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
            while read -r module; do cp "$module" "$initrd/" && echo "/bin/busybox insmod /${module##*/}"; done
        printf '/bin/busybox %s\n' 'mkdir -p /dev /root' 'mount -t devtmpfs dev /dev' 'mount -t ext4 /dev/vda /root' \
            'mount --move /dev /root/dev'
        echo 'exec /bin/busybox switch_root /root /sbin/init'
    } >"$initrd/init"
    chmod +x "$initrd/init"
    (cd "$initrd" && find . | cpio --quiet -o -H newc) >"$1/initrd"
}

# as_other_cpu FOLDER COMMAND... lets COMMAND run the guest's programs, by QEMU's emulation of single processes. That is
# registered in a user namespace, which needs Linux 6.7, so that the machine's own binfmt_misc stays as it is.
as_other_cpu() {
    local qemu=$1/qemu-user
    mkdir -p "$qemu/binfmt"
    (cd "$qemu" && apt-get download -qq qemu-user-static && dpkg-deb -x ./*.deb .)
    sed "s,:/usr/libexec,:$qemu/usr/libexec," "$qemu/usr/lib/binfmt.d/qemu-$machine.conf" >"$qemu/rule"
    # shellcheck disable=SC2016
    local script='mount -t binfmt_misc none "$0/binfmt" && cat "$0/rule" >"$0/binfmt/register" && exec "$@"'
    unshare --user sh -c 'until [ "$(id -u)" = 0 ]; do sleep 0.1; done; exec "$@"' - \
        unshare --mount --pid --fork sh -c "$script" "$qemu" "${@:2}" &
    until [[ $(readlink "/proc/$!/ns/user") != "$(readlink /proc/self/ns/user)" ]]; do sleep 0.1; done
    for map in gid_map uid_map; do echo '0 0 65536' >"/proc/$!/$map"; done
    wait $!
}

build_debian() {
    local runner=(unshare --mount)  # so that its mounts go when it does
    [[ $GUEST_ARCH == "$(dpkg --print-architecture)" ]] || runner=(as_other_cpu "$1")
    mkdir "$1"
    fetch_debian "$1"
    fetch_compose "$1"
    make_initrd "$1"
    "${runner[@]}" chroot "$1/root" /usr/bin/env -i /install.sh >>"$1/log" 2>&1
    mke2fs -q -t ext4 -d "$1/root" "$1/disk.img" 8G >/dev/null
    rm -rf "$1"/{root,compose,kernel,initrd.d,apt.conf,qemu-user}
}

build_system() {
    cp --sparse=always "$HOSTD_GUEST_DEBIAN/disk.img" "$1"
    "$python" -m tests.guest.provision "$1"
}

build_venv() {
    local platforms=() glibc
    for glibc in 2014 _2_{17..36}; do platforms+=(--platform "manylinux${glibc}_$machine"); done
    "$python" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$1/wheel" .
    "$python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore --no-warn-conflicts \
        --constraint requirements.lock --python-version 3.11 --only-binary :all: "${platforms[@]}" \
        --target "$1/lib/python3.11/site-packages" "$1"/wheel/*.whl
    mv "$1/lib/python3.11/site-packages/bin" "$1/"
    rm -r "$1/wheel" "$1/lib/python3.11/site-packages/hostd"
    sed -i '1s,^#!.*,#!/opt/hostd/venv/bin/python,' "$1"/bin/hostd*
    ln -s /usr/bin/python3 "$1/bin/python"
    echo 'home = /usr/bin' >"$1/pyvenv.cfg"
}

# layer BUILDER PATH builds PATH unless it is there. A build that fails leaves PATH.part, with its log.
layer() {
    [[ ! -e $2 ]] || return 0
    local began=$SECONDS lock
    exec {lock}>"$2.lock"
    flock "$lock"
    if [[ ! -e $2 ]]; then
        echo "Building $2."
        rm -rf "$2.part"
        trap 'echo "That failed. Any log is in its folder, which ends in .part." >&2' EXIT
        "$1" "$2.part"
        trap - EXIT
        mv "$2.part" "$2"
        echo "That took $((SECONDS - began)) s."
    fi
    exec {lock}>&-
}

# Exports where each layer is, for tests/guest/machine.py.
build_guest() {
    mkdir -p "$image"
    HOSTD_GUEST_DEBIAN=$image/debian-$(cat - "$inside"/{install.sh,agent.service} <<<"${packages[*]}" | digest)
    HOSTD_GUEST_VENV=$image/venv-$(sed -n '/^\[project\]/,/^\[tool/p' pyproject.toml | cat - requirements.lock | digest)
    HOSTD_GUEST_SYSTEM=$image/system-$(cat - "$inside"/{provision.sh,bin/*.py} <<<"${HOSTD_GUEST_DEBIAN##*/}" | digest).img
    export HOSTD_GUEST_DEBIAN HOSTD_GUEST_VENV HOSTD_GUEST_SYSTEM
    layer build_debian "$HOSTD_GUEST_DEBIAN"
    layer build_venv "$HOSTD_GUEST_VENV"
    layer build_system "$HOSTD_GUEST_SYSTEM"
}
