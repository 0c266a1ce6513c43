"""Makes the logs, warnings and prints of envs in workers behave as they would in one process."""
