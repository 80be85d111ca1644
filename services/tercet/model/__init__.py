"""What the services share about a model."""
