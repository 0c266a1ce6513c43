"""Atari games: on ale-py's native vector env, or as a Python env that gives the same results."""
