"""Converts each kind of tokenizer file to one form, and compiles that."""
