"""Reads a model's output, and builds the grammar for it."""
