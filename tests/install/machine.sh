#!/bin/bash
# machine.sh WORK CHECK HIDDEN...: boots systemd in a throw-away copy of this system, with no
# network, no GPU and none of the HIDDEN folders, runs CHECK there, and exits with its status.
# WORK is its /mnt, and all that it can change. Call this in a mount namespace of its own.
set -euo pipefail
work=$1 check=$2
shift 2

mount -t tmpfs none /run
mkdir /run/{changes,scratch,root}
mount -t overlay none -o lowerdir=/,upperdir=/run/changes,workdir=/run/scratch /run/root

# The machine's systemd makes control groups, so it gets a parent for them that can be removed.
groups=()
add_group() {
    local hierarchy
    hierarchy=$(findmnt --noheadings --first-only --output TARGET "${@:2}") || return 0
    groups+=("$hierarchy$(sed -n "s/^[0-9]*:$1://p" /proc/self/cgroup)/${work##*/}")
    mkdir "${groups[-1]}"
}
trap 'for group in "${groups[@]}"; do find "$group" -depth -type d -delete; done' EXIT
add_group '' --types cgroup2
add_group name=systemd --types cgroup --options name=systemd

(
    for group in "${groups[@]}"; do
        echo $BASHPID >"$group/cgroup.procs"
    done
    # With /etc/systemd/system empty, none of this system's own services start.
    exec systemd-nspawn --quiet --boot --directory=/run/root --register=no --keep-unit \
        --console=pipe --private-network --hostname=localhost --link-journal=no \
        --resolv-conf=off --timezone=off --tmpfs=/etc/systemd/system "${@/#/--tmpfs=}" \
        --bind="$work:/mnt" \
        --bind-ro="$work/tests/check@.service:/etc/systemd/system/check@.service" \
        -- "systemd.unit=check@$check.service" systemd.show_status=no </dev/null
)
