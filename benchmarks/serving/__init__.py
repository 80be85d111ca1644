"""Times and scores whole requests, beside any OpenAI-compatible server."""
