"""Threads that share the rows of a job, with a hand-over in native code."""
