"""Backbones, heads, classifiers and image transforms."""
