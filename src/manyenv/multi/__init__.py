"""The surfaces of a multi-agent engine: by agent, and with a row for each agent."""
