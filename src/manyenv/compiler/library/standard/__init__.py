"""Models of the standard library, one file for each module."""
