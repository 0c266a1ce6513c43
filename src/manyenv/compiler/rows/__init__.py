"""Moves state between Python objects and the memory of compiled rows."""
