"""Keeps the four processes of `tercet serve` running."""
