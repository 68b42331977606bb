"""YAML to validated objects; counting and sampling a space."""
