#!/bin/bash
# run.sh [NAME...]: runs a bundle's test programs, or the named ones, where there is no CTest.
set -uo pipefail
cd "$(dirname "$0")" || exit

programs=("${@/#/test-}")
(($#)) || programs=(test-*)
failed=()
for program in "${programs[@]}"; do
    echo "== $program"
    timeout 600 "./$program" || failed+=("$program")
done
echo "${#failed[@]} of ${#programs[@]} test programs failed${failed[*]:+: ${failed[*]}}"
((${#failed[@]} == 0))
