"""Running normalisation of observations and rewards, inside the pool."""
