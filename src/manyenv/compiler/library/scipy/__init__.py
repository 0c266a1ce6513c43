"""Models of SciPy. No module here imports it until the program has."""
