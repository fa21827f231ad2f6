#!/usr/bin/env bash
# Windows' Python under Wine, on the last commit with CRLF line ends. It needs x86-64 Debian 12
# after `apt-get update`, micromamba and binutils.
source "$(dirname "$0")/common.sh"
if [ ! -d win/Lib/site-packages/llvmlite ]; then
  missing=$(apt-get install -s --no-install-recommends wine64 | awk '/^Inst/ {print $2}')
  apt-get download -qq $(printf '%s\n' $missing wine64 libwine libz-mingw-w64 | sort -u)
  for deb in *.deb; do dpkg -x "$deb" debs; done
  # Debian's install scripts would do these three steps.
  ln -sf wineserver64 debs/usr/lib/wine/wineserver
  zlib=debs/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll
  cp debs/usr/x86_64-w64-mingw32/lib/zlib1.dll $zlib
  printf 'Wine builtin DLL%016d' 0 | tr 0 '\0' | dd of=$zlib bs=1 seek=64 conv=notrunc status=none
  micromamba create -qy -r "$work/mamba" -p "$work/win" --platform win-64 -c conda-forge python=3.12
  # Wine 8 lacks a function that _wmi calls, and one that Polars calls.
  rm -f win/DLLs/_wmi.pyd win/api-ms-win-* win/Library/bin/api-ms-win-*
  printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >prng.def
  ld -m i386pep --shared -e 0 -o win/bcryptprimitives.dll prng.def
  fetch --platform win_amd64 --upgrade --target win/Lib/site-packages "${packages[@]}" \
    colorama hypothesis matplotlib pandas polars pyarrow pytest tzdata
fi
# Wine 8 lacks this function too, and shutil does without it.
echo 'import _winapi; vars(_winapi).pop("CopyFile2", None)' >win/Lib/site-packages/wine.pth
# The repository asks Git for LF. An editor or an archive may still bring CRLF, so force it.
rm -rf checkout && git clone -q --no-checkout -c core.autocrlf=true "$clone" checkout
echo '* text=auto eol=crlf' >checkout/.git/info/attributes && git -C checkout checkout -q
grep -q $'\r' checkout/gpudbscan/__init__.py

export WINEPREFIX=$work/prefix WINEDEBUG=-all WINEPATH="Z:$work/win/Library/bin"
export WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe=;ucrtbase=n,b"
export GPUDBSCAN_CACHE_DIR="Z:$work/kernels"
export OPENBLAS_CORETYPE=Nehalem # NumPy 2.5's Haswell matrix product crashes under Wine 8.
wine() { # Python under Wine needs pipes for its standard streams.
  echo | LD_LIBRARY_PATH=$work/debs/usr/lib/x86_64-linux-gnu \
    "$work/debs/usr/lib/wine/wine64" "$@" 2>&1 | cat
}
windows() { wine "$work/win/python.exe" "$@"; }
wine winecfg -v win10

# First the bare checkout, which compiles at first use, and then an installed copy.
(cd checkout && windows -m gpudbscan demo)
(cd checkout && windows -m pytest -q -m "not gpu and not slow" \
  tests/cli/test_batch.py tests/cli/formats/test_writers.py tests/backends/test_primitives.py)
rm -rf kernels && windows "${install[@]}" ./checkout
PYTHONPATH="Z:$work/installed" windows "$here/labels.py" --compare host.json --built-in
