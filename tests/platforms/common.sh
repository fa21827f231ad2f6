# Sourced by each platform's script, whose argument is a folder to work in. Nothing is installed
# outside it. `python` must have pip and gpudbscan's dependencies.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
clone=$(realpath "$here/../..")
mkdir -p "$1" && cd "$1"
work=$PWD
rm -rf kernels installed
export GPUDBSCAN_CACHE_DIR=$work/kernels
PYTHONPATH=$clone python "$here/labels.py" --save host.json

# What another platform needs to build and run the package.
packages=(hatchling pip joblib llvmlite narwhals numpy scikit-learn scipy threadpoolctl tqdm)
fetch() { python -m pip install -q --no-compile --only-binary :all: --python-version 3.12 "$@"; }
install=(-m pip install --no-index --no-build-isolation --no-deps --target installed)
