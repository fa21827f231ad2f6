#!/usr/bin/env bash
# Linux on ARM, under QEMU, which shows neither speed nor weak memory order. It needs x86-64 Debian
# or Ubuntu after `apt-get update`, and micromamba.
source "$(dirname "$0")/common.sh"
site=arm/lib/python3.12/site-packages
if [ ! -d $site/llvmlite ]; then
  apt-get download -qq qemu-user-static && dpkg -x qemu-user-static_*.deb debs
  CONDA_OVERRIDE_GLIBC=2.28 micromamba create -qy -r "$work/mamba" -p "$work/arm" \
    --platform linux-aarch64 -c conda-forge python=3.12 libstdcxx sysroot_linux-aarch64=2.28
  fetch --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 --upgrade --target $site "${packages[@]}"
fi
# The emulated Python takes this script for itself, so that it can start processes.
cat >arm/bin/emulated <<SCRIPT
#!/bin/sh
exec $work/debs/usr/bin/qemu-aarch64-static -cpu neoverse-n1 -0 $work/arm/bin/emulated \\
  -L $work/arm/aarch64-conda-linux-gnu/sysroot -E LD_LIBRARY_PATH=$work/arm/lib \\
  -E OPENBLAS_CORETYPE=ARMV8 $work/arm/bin/python3.12 "\$@"
SCRIPT
chmod +x arm/bin/emulated

arm/bin/emulated "${install[@]}" "$clone"
PYTHONPATH=$work/installed arm/bin/emulated "$here/labels.py" --compare host.json --built-in
