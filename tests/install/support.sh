# shellcheck shell=bash
# What the checks share.

# same EXPECTED ACTUAL
same() {
    diff --unified --label expected <(echo "$1") --label actual <(echo "$2")
}

# refused PATTERN COMMAND...: it fails, and says so.
refused() {
    local output
    if output=$("${@:2}" 2>&1) || ! grep -Eq -- "$1" <<<"$output"; then
        echo "expected '${*:2}' to fail with '$1'; it said: $output"
        return 1
    fi
}

eventually() {
    local tries
    for ((tries = 0; tries < 600; tries++)); do
        ! "$@" >/dev/null 2>&1 || return 0
        sleep 0.1
    done
    "$@"
}

install_package() {
    dpkg --install /mnt/gantry.deb
}

# The CPU device is a Driver API library, so it can play the GPU that the system's unit insists on.
pretend_driver() {
    cp "$1" /usr/lib/libcuda.so.1
}

start_daemon() {
    gantryd --driver cpu &
    eventually gantry status
}

start_service() {
    install_package
    pretend_driver /usr/lib/gantry/libgantry-cpu.so
    systemctl enable --quiet --now gantry.socket
}

# status_of KEY: a member of the daemon's status.
status_of() {
    gantry status --json | jq --raw-output ".$1"
}

# serves PREFIX [WRAPPER...]: a launch and a reduce, by the `gantry` on the PATH.
serves() {
    local gantry=("${@:2}" gantry)
    seq 1000 | "${gantry[@]}" put x - --dtype f32
    "${gantry[@]}" launch "$1/share/gantry/examples/saxpy.ptx" saxpy --grid 4 --block 256 \
        i32:1000 f32:2 @x @x
    same '1501500 3000' "$("${gantry[@]}" reduce sum,max @x)"
}

# What consumer/main.c prints when it can pass descriptors.
CONSUMER_OUTPUT=$'frames: ring\nsum: 4500000\nhost buffer: ok\nexport: ok'

build_consumer() {
    local flags
    flags=$(pkg-config --cflags --libs gantry)
    xargs cc -Wall -Wextra -Werror -o consumer /mnt/tests/consumer/main.c <<<"$flags"
}

# links_against PREFIX: a program builds by pkg-config and by find_package, and runs.
links_against() {
    local module=$1/share/gantry/examples/saxpy.ptx
    PKG_CONFIG_PATH=$1/lib/pkgconfig build_consumer
    same "$CONSUMER_OUTPUT" "$(LD_LIBRARY_PATH=$1/lib ./consumer <"$module")"
    cmake -S /mnt/tests/consumer -B by-cmake -G Ninja -DCMAKE_PREFIX_PATH="$1" >/dev/null
    ninja -C by-cmake >/dev/null
    same "$CONSUMER_OUTPUT" "$(by-cmake/consumer <"$module")"
}

# compiles_cuda PREFIX: libgantry finds the kernel headers by itself.
compiles_cuda() {
    cp "$1/share/gantry/examples/transpose.cu" .
    gantry load transpose.cu --no-cache
}

# follow PAGE: runs its examples.
follow() {
    python3 /mnt/tests/guide.py "/mnt/$1"
}
