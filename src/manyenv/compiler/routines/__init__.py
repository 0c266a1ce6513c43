"""Native calls that are put together at run time from small compiled operations on columns.

An operation is compiled once for each combination of dtypes, so a new routine compiles nothing.
"""
