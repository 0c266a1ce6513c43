"""Shards in worker processes, over shared memory."""
