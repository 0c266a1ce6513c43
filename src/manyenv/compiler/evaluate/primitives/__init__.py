"""Carries out the operations that `library.primitives` declares."""
