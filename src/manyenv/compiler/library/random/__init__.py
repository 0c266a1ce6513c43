"""Models of `numpy.random`, `random` and SciPy's `rvs`, which draw the same bits as they do."""
