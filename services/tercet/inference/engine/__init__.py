"""Decides what each step computes. It sees only integers, and knows no device."""
