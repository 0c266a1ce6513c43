"""The engine, with its stages, runners and snapshots, and the vector env that users hold."""
