"""Building blocks of the CPU kernels: compilation, SIMD vectors, activations, GEMM, convolution, dropout, threads."""
