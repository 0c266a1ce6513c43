"""Machine code, written with llvmlite, that stands between XLA and a compiled env's kernel."""
