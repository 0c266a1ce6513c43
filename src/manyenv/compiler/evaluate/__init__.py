"""The partial evaluator, which runs Python syntax on abstract values and emits IR."""
