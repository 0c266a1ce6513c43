"""Puts the function for one row in loops over columns."""
