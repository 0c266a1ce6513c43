"""Small envs and comparisons that the tests share."""
