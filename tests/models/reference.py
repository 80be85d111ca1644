"""transformers' logits for each test model, as make_reference_logits.py recorded them."""

from pathlib import Path

import numpy as np

REFERENCE_FILE = Path(__file__).with_name("reference_logits.npz")
REAL_MODELS = (
    "ibm-granite/granite-4.0-350m",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
)


def sample_columns(logits):
    """Every position, and 24 tokens from across the vocabulary, which keeps the file small."""
    return logits[:, np.linspace(0, logits.shape[1] - 1, 24).astype(int)]


def reference_ids(name):
    with np.load(REFERENCE_FILE) as arrays:
        return arrays[f"{name}:ids"].tolist()


def assert_matches_reference(name, logits, tolerance=2e-4):
    """`logits` has a row for each of `reference_ids(name)`."""
    with np.load(REFERENCE_FILE) as arrays:
        np.testing.assert_allclose(sample_columns(logits), arrays[f"{name}:logits"], atol=tolerance)
        np.testing.assert_array_equal(logits.argmax(-1), arrays[f"{name}:best"])
