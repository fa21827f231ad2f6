"""The NumPy backend: kernels compiled by LLVM, on a pool of threads."""
