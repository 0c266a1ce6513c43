"""What sources, executors and the pool agree on. It imports none of them."""
