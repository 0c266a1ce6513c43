"""What the pool and the sources share to turn their state into arrays and bytes, and back."""
