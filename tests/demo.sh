#!/bin/bash
# demo.sh BUILD: a private daemon, a launch in clusters of 16 and a reduce, each its own process.
set -euo pipefail
build=$(realpath "$1")
folder=$(mktemp -d /tmp/gantry-demo-XXXXXX)
export PATH=$build/bin:$PATH GANTRY_SOCKET=$folder/gantry.sock
unset GANTRY_DOMAIN
cd "$folder"
cp "$build"/share/gantry/examples/{saxpy,shape}.ptx .

gantryd 2>log &
daemon=$!
trap 'kill $daemon 2>/dev/null && wait $daemon; rm -rf "$folder"' EXIT
until gantry status >/dev/null 2>&1; do
    kill -0 $daemon 2>/dev/null || { cat log >&2 && exit 1; }
    sleep 0.05
done

show() {
    printf '\n$ %s\n' "$*"
    output=$("$@")
    [[ -z $output ]] || echo "$output"
}

expect() {
    [[ $output == "$1" ]] || { echo "demo.sh: expected $1" >&2 && exit 1; }
}

show gantry devices

show gantry launch shape.ptx shape --grid 512 --block 32 --cluster 16 out:-:u32:3x3
expect $'512 1 1\n32 1 1\n16 1 1'

n=100000
seq $n >x.txt
show gantry put x x.txt --dtype f32
show gantry alloc y f32 $n
show gantry launch saxpy.ptx saxpy --grid 64 --block 256 --cluster 16 i32:$n f32:2 @x @y
show gantry reduce sum,argmax @y --acc f64
expect "$((n * (n + 1))) $((n - 1)) $((2 * n))"

printf '\nEvery result is as expected.\n'
