"""The run folder: plain Parquet, JSON and YAML, with one writer."""
