"""Multi-agent rows. The bridges of `sources/multi_agent` are compiled as they are written.

Only the way into a row's memory differs, and the way from there to the pool's buffers.
"""
