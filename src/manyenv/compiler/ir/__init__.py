"""A small typed IR in SSA form, with its printer and its verifier."""
