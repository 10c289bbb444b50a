"""A linear-chain CRF. `layer` validates padded input, `distribution` is the core, and `cpu` and `gpu` run kernels."""
