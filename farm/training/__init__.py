"""One configuration in, held-out predictions out. Nothing here needs Ray."""
