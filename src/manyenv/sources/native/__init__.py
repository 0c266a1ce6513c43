"""Ordinary Python envs, built in Python and stepped as machine code."""
