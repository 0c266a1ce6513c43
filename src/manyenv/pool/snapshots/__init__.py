"""Exact copies of a pool's rows, in memory and on disk."""
