"""Runs a model on token ids."""
