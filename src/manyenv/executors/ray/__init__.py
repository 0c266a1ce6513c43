"""Workers as Ray actors. Ray places them, carries their messages and tells of their deaths."""
