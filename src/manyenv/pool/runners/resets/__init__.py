"""Gives each episode its seed and its options."""
