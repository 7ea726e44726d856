#!/bin/bash
# speed.sh > speed.json: every measure of docs/performance.md. It lies beside the benchmarks.
set -euo pipefail
cd "$(dirname "$0")"

speed=$(./bench-speed)
sums=$(./bench-reduce 'reply*')
printf '{"speed": %s,\n"sums": %s}\n' "$speed" "$sums"
