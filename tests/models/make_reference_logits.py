"""Writes reference_logits.npz: what transformers computes in float32 for each test model.

transformers cannot share Tercet's environment, so run this from the repository root in another:

    python -m venv /tmp/reference && /tmp/reference/bin/pip install transformers torch ml_dtypes
    /tmp/reference/bin/python -m tests.models.make_reference_logits
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.models.reference import REAL_MODELS, REFERENCE_FILE, sample_columns
from tests.tiny_models import ARCHITECTURES, VARIANTS, write_model

TEXT = (
    "The harbour opens at six, and the first ferry leaves twenty minutes later.\n"
    'def fare(age):\n    return 0 if age < 5 else 12\n{"route": "north", "stops": [1, 2]}'
)
TINY_IDS = [(position * 37 + 11) % 300 for position in range(40)]


def reference(name, location, ids):
    # Only eager attention applies Gemma's soft cap.
    model, report = AutoModelForCausalLM.from_pretrained(
        location, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"], report
    assert name in REAL_MODELS or not report["unexpected_keys"], report
    with torch.no_grad():
        logits = model(torch.tensor([ids]), use_cache=False).logits[0].numpy()
    return {
        f"{name}:ids": np.array(ids, np.int32),
        f"{name}:logits": sample_columns(logits),
        f"{name}:best": logits.argmax(-1).astype(np.int32),
    }


def main():
    arrays = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in ARCHITECTURES | VARIANTS:
            arrays |= reference(name, write_model(Path(folder, name), name), TINY_IDS)
    for name in REAL_MODELS:
        arrays |= reference(name, name, AutoTokenizer.from_pretrained(name).encode(TEXT))
    np.savez_compressed(REFERENCE_FILE, **arrays)


if __name__ == "__main__":
    main()
