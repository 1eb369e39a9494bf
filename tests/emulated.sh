#!/usr/bin/env bash
# Run the kernel tests and a short training run on an emulated CPU: emulated.sh aarch64|no-avx [ARGS]
# It needs Debian's qemu-user, and no root. ARGS go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
machine=$1 root=$PWD/build/aarch64 python=${PYTHON:-.venv/bin/python}
shift

fetch_arm_python() {
    mkdir -p "$root"/apt/{lists,archives}/partial
    touch "$root/apt/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State=$root/apt" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt"
        -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends python3 libstdc++6
    for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
    [[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
    local version
    version=$(readlink "$root/usr/bin/python3")
    "$python" -m pip install --quiet --target "$root/site" --only-binary :all: \
        --python-version "${version#python}" --platform manylinux_2_28_aarch64 \
        --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
        "llvmlite>=0.50,<0.51" ml_dtypes numpy scipy hypothesis pytest tqdm
}

case $machine in
aarch64)
    [[ -d $root/site ]] || fetch_arm_python
    export PYTHONPATH=$PWD/src:$root/site
    emulated=(qemu-aarch64 -cpu max,sve=off -L "$root" "$root/usr/bin/python3")
    ;;
no-avx) emulated=(qemu-x86_64 -cpu Nehalem "$python") ;;
*) echo "The machine must be aarch64 or no-avx, not $machine." >&2 && exit 2 ;;
esac

# The training run compiles under emulation. The tests' thousands of kernels would take hours so.
export OARLOCK_CACHE_DIR=$PWD/build/kernels-$machine
rm -rf "$OARLOCK_CACHE_DIR"
"${emulated[@]}" -m oarlock info
"${emulated[@]}" tests/short_training.py
"${emulated[@]}" -m pytest --quiet --full -p no:cacheprovider --compile-with "$python" "$@" \
    tests/core/test_primitives.py::test_kernels_match_the_reference \
    tests/cpu/test_{16_bits,numerics,properties,winograd}.py
