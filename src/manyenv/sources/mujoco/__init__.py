"""MuJoCo tasks: physics on the engine's own threads, and the rest in NumPy over all rows."""
