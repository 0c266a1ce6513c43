"""`on_error="restart"`: what was lost, what a rebuilt env is given again, and the rebuilding."""
