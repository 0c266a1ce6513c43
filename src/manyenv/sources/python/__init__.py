"""Unchanged Python envs, one object a row."""
