"""Joins the three services behind gRPC and OpenAI's HTTP API."""
