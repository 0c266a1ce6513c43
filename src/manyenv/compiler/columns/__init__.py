"""Code without branches, from traces: for rows that are kept in columns, and for `loops`."""
