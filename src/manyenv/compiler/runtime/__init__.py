"""What compiled code needs as it runs: memory, faults and the loop over rows."""
