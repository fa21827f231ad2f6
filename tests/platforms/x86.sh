#!/usr/bin/env bash
# Older x86 processors. It needs x86-64 Debian or Ubuntu after `apt-get update`.
source "$(dirname "$0")/common.sh"
[ -d debs ] || { apt-get download -qq qemu-user-static && dpkg -x qemu-user-static_*.deb debs; }
on() { debs/usr/bin/qemu-x86_64-static -cpu "$1" "$(command -v python)" "${@:2}"; }
unset OPENBLAS_CORETYPE

# A portable build serves this processor and one with only AVX2.
GPUDBSCAN_CPU=x86-64-v3 python -m pip install -q --no-deps --target installed "$clone"
export PYTHONPATH=$work/installed
python "$here/labels.py" --compare host.json --built-in
# NumPy's own AVX2 sort crashes under QEMU 7.2.
NPY_DISABLE_CPU_FEATURES=X86_V3 on Haswell-v4 "$here/labels.py" --compare host.json --built-in
# One with only SSE4.2 must leave that code alone, and compile its own.
on Nehalem "$here/labels.py" --compare host.json
