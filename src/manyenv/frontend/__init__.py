"""`make` and `check`: where a source, an executor and a pool are put together."""
