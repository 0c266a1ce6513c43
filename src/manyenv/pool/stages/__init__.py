"""Stages work on the results of each reset and step, before the caller gets them."""
