"""Derives, from an entry, code without branches that runs on rows kept in columns."""
