#!/bin/bash
# Puts the guest back as it was before a test.
shopt -s nullglob
home=/home/owner

as_owner() { setpriv --reuid owner --regid owner --init-groups env -C / HOME=$home XDG_RUNTIME_DIR=/run/user/1000 "$@"; }

# remove_units FOLDER SYSTEMCTL... The image's own are links, but for the agent's.
remove_units() {
    local units
    mapfile -t units < <(find "$1" -maxdepth 1 -type f ! -name agent.service -printf '%f\n' 2>/dev/null)
    ((${#units[@]})) || return 0
    "${@:2}" kill --signal KILL "${units[@]}" 2>/dev/null
    "${@:2}" stop "${units[@]}"
    for unit in "${units[@]}"; do rm -rf "${1:?}/$unit"{,.d} "$1"/*.wants/"$unit"; done
    "${@:2}" daemon-reload
    "${@:2}" reset-failed
}

[[ -e /var/lib/systemd/linger/owner ]] || loginctl enable-linger owner
systemctl start user@1000
remove_units /etc/systemd/system systemctl
remove_units $home/.config/systemd/user as_owner systemctl --user
rm -f /etc/polkit-1/rules.d/*hostd*

containers=(/var/lib/docker/containers/*)
((${#containers[@]} == 0)) || { docker rm --force "${containers[@]##*/}"; docker network prune --force; }
containers=($home/.local/share/containers/storage/*-containers/*/)
((${#containers[@]} == 0)) || as_owner podman rm --all --force --time 0

# What the owner's scripts left in the background, but for the process that holds podman's namespace.
pause=$(cat /run/user/1000/libpod/tmp/pause.pid 2>/dev/null)
for pid in $(pgrep -u owner --cgroup /system.slice/agent.service); do [[ $pid == "$pause" ]] || kill -KILL "$pid"; done

rm -rf $home/{work,.local/state/hostd,.config/hostd}
install -d -o owner -g owner $home/work
touch /var/lib/test-began
