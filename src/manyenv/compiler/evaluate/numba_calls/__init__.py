"""Calls to functions that the program has compiled with Numba. Nothing here imports Numba.

Numba's arithmetic is not Python's: its ints wrap, and its signatures cast. Such a function
therefore runs as Numba's own machine code, as it does when the env runs in Python.
"""
