"""The CuPy backend: kernels translated to CUDA C++."""
