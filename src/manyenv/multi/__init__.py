"""PettingZoo envs in a pool. Each is one row of an ordinary pool, whose results are reshaped."""
