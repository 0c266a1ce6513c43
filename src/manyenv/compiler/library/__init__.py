"""Models of builtins and libraries, in plain Python that the evaluator reads like any other."""
