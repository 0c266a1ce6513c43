"""A step as native code: the operations, and the order that pools and pure sims share."""
