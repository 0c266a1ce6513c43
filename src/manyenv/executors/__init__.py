"""Executors start shards, signal them, wait and report failure. They know no spaces."""
