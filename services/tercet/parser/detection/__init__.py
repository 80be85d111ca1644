"""Finds a model's format from its chat template and vocabulary."""
