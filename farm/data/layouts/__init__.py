"""One reader for each row of `farm.spec.data.LAYOUTS`."""
