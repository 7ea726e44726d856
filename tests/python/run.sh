#!/bin/bash
# run.sh BUILD [PYTEST ARGUMENT...]: builds the wheel, installs it under BUILD/python, and tests it
# with the daemon of BUILD.
set -euo pipefail
build=$(realpath "$1")
shift
here=$(dirname "$(realpath "$0")")
folder=$build/python
python=$folder/environment/bin/python

pip() {
    "$python" -m pip --quiet --disable-pip-version-check "$@"
}

cached() {
    sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"
}

if ! cmp -s "$here/requirements.txt" "$folder/installed"; then
    "${PYTHON:-/usr/bin/python3}" -m venv --clear "$folder/environment"
    pip install --no-compile --requirement "$here/requirements.txt"
    cp "$here/requirements.txt" "$folder/installed"
fi

rm -rf "$folder/dist"
pip wheel --no-deps --no-build-isolation --config-settings build-dir="$folder/wheel" \
    --config-settings cmake.define.GANTRY_WERROR="$(cached GANTRY_WERROR)" \
    --wheel-dir "$folder/dist" "$here/../../client/python"
pip install --no-deps --force-reinstall "$folder"/dist/*.whl

# The tests compile their kernels with the NVRTC of the toolkit that built the daemon.
nvcc=$(cached GANTRY_NVCC)
export CUDA_HOME=${CUDA_HOME:-${nvcc%/bin/nvcc}}

GANTRY_BUILD=$build exec "$python" -m pytest "$here" -o cache_dir="$folder/cache" "$@"
