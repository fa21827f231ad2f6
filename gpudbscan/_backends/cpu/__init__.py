"""The NumPy backend: kernels compiled by Numba, on a pool of threads."""
