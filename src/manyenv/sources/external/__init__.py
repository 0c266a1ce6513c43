"""Simulators that own their loop, and call the learner."""
