"""Speed and memory of gpudbscan beside other libraries: ``python -m benchmarks --help``."""
