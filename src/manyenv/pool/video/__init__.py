"""Videos of some rows' episodes, from inside the pool."""
