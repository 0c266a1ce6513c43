"""Loops that play a policy on a pool."""
