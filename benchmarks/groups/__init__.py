"""One module for each kind of work. Its `measure(results, arguments)` runs the races."""
