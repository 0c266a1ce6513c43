"""Envs written once in Python and run as a native batch."""
