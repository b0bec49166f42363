"""Finding a cluster that may be running, and looking at it."""
