"""Makes a syntax tree from bytecode, for a function whose source is missing or has been edited.

The tree is for the evaluator alone. It has temporaries, and `LabeledBlock` and `Leave` in place of
jumps.
"""
