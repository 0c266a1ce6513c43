"""Python envs of many agents: PettingZoo's, and those that take and return dicts by agent."""
