"""A pool in the form that another library wants. Each imports its library only when called."""
