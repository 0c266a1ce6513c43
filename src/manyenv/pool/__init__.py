"""The vector env that users hold: seeds, masks, reset policy and rows in flight."""
