"""Runners stand between the engine and its executor, and may change what the envs are told."""
