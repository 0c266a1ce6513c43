"""An `External` over HTTP and JSON: `manyenv.serve` and `manyenv.Client`."""
