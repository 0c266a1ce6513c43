"""Models of NumPy, which give its results bit for bit, its views and its order in memory."""
