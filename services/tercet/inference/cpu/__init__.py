"""Runs steps on the processor."""
