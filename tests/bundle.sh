#!/bin/bash
# bundle.sh BUILD BUNDLE: copies what is built into a folder that needs only an NVIDIA driver.
set -euo pipefail
build=$1 bundle=$2
here=$(dirname "$0")

if [[ -e $bundle && ! -x $bundle/tests/run.sh ]]; then
    echo "bundle.sh: $bundle exists and is not a bundle" >&2
    exit 1
fi
rm -rf "$bundle"
mkdir -p "$bundle/tests"
cp "$here"/{run,demo}.sh "$bundle/tests"
cp -a "$build"/{bin,lib,include,share} "$bundle"
find "$bundle/bin" -type l -delete
cp -a "$build/tests/kernels" "$bundle/tests"
find "$build/tests" -maxdepth 1 -type f -executable -exec cp -t "$bundle/tests" {} +

elf_files() {
    find "$bundle"/{bin,lib,tests} -type f ! -path '*/kernels/*' ! -name '*.sh' ! -name '*.py'
}

# The C and C++ runtimes are the host's, since its driver needs them too.
elf_files | xargs ldd | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
    grep -Ev '/(libc|libm|libdl|librt|libpthread|libgcc_s|libstdc\+\+|libgantry)\.so' |
    xargs cp -L -t "$bundle/lib"

elf_files | while read -r file; do
    strip --strip-debug "$file"
    # Unlike a run path, an rpath also serves the libraries that a program loads.
    patchelf --force-rpath --set-rpath \
        "\$ORIGIN/$(realpath --relative-to="$(dirname "$file")" "$bundle/lib")" "$file"
done
echo "$bundle is ready; its tests/run.sh runs the tests"
