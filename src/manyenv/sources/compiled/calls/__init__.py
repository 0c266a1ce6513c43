"""Compiles the methods that `call` reaches often, as a trainer's call for action masks does."""
