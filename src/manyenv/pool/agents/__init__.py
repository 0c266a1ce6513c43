"""The parts of an engine that differ when its envs have many agents."""
