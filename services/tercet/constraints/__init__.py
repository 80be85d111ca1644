"""Schemas and grammars, and stepping through them token by token."""
