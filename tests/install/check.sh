#!/bin/bash
# check.sh NAME[:ARGUMENT]: calls check_NAME of checks/, which passes if no command in it fails.
# It changes the system freely, so only machine.sh's machines may run it.
set -eEuo pipefail
shopt -s inherit_errexit
[[ $0 == /mnt/tests/check.sh ]] || { echo 'check.sh: use run.sh' >&2 && exit 2; }

explain() {
    ((BASH_SUBSHELL == 0)) || return 0
    journalctl --quiet --lines 15 --output cat --unit gantry --unit manager
    echo "failed: $1"
    for ((depth = 0; ; depth++)); do caller $depth || break; done
}
trap 'explain "$BASH_COMMAND"' ERR

for file in /mnt/tests/{support,checks/*}.sh; do
    # shellcheck source=/dev/null
    source "$file"
done

# Whatever the real machine has, this one has no NVIDIA driver and two ordinary users.
mount -t tmpfs none /proc/driver
rm -f /usr/lib{,/*-linux-gnu}/libcuda.so.1
rm -f /var/lib/man-db/auto-update # indexing every man page would slow each installation
groupadd --force gpu
for user in alice bob; do
    getent passwd $user >/dev/null || useradd --create-home $user
    usermod --append --groups gpu $user
done

cd "$(mktemp -d)"
chmod 777 .
umask 022
IFS=: read -r name argument <<<"$1"
"check_$name" ${argument:+"$argument"}
