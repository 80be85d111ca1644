"""The OpenAI-compatible HTTP API, which only translates to and from the core."""
