"""Reads checkpoints into one description."""
