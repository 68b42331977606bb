"""Finding images that show the same scan, from their pixels alone."""
