"""Models of the standard library, in files named after its modules."""
