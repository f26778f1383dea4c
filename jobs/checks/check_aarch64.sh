#!/bin/sh
# On x86-64 Debian: cross-compiles the package for aarch64 and, under an emulator, checks that it
# gives the stored tokens and fits the stored tokenizers again, bit for bit.
# Needs the packages g++-aarch64-linux-gnu and qemu-user. Installs nothing outside build/aarch64.
set -eu
cd "$(dirname "$0")/../.."
work="$PWD/build/aarch64" system="$PWD/build/aarch64/system" site="$PWD/build/aarch64/site"

if [ ! -d "$site/numpy" ]; then
    mkdir -p "$work/lists/partial" "$work/cache/archives/partial" && : >"$work/status"
    for action in update "install -y --download-only --no-install-recommends python3 libpython3-dev libstdc++6"; do
        apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1 \
            -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status" \
            -o Dir::Cache="$work/cache" $action
    done
    for package in "$work"/cache/archives/*.deb; do dpkg -x "$package" "$system"; done
fi
version="$(readlink "$system/usr/bin/python3" | sed s/python//)"
[ -d "$site/numpy" ] || "${PYTHON:-python3}" -m pip install --quiet --target "$site" \
    --python-version "$version" --platform manylinux_2_28_aarch64 --only-binary :all: \
    numpy pybind11 pytest pytest-timeout

rm -rf "$site/motionpiece" && cp -r service/motionpiece "$site"
aarch64-linux-gnu-g++ -std=c++17 -O3 -ffp-contract=off -shared -fPIC -fvisibility=hidden -pthread \
    -DMOTIONPIECE_SOURCE_DIGEST='"aarch64"' -Inative -I"$site/pybind11/include" \
    -I"$system/usr/include/python$version" -idirafter "$system/usr/include" \
    $(ls native/*/*.cpp | grep -Ev '/(c|fuzz)/') -o "$site/motionpiece/_native.so"

PYTHONPATH="$site" qemu-aarch64 -L "$system" "$system/usr/bin/python3" -m pytest -q --noconftest \
    -o timeout=0 tests/formats/test_golden_tokenizers.py -k 'not folder'
