"""`make`, which puts a source, an executor and a pool together; and `check`, built on it."""
