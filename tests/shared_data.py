"""Optional public data sets, which live outside the repository."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("TERCET_TEST_DATA", ROOT.parent / "shared" / "data"))


def shared_path(relative):
    """A file or folder of the data. Without it, the calling test or module is skipped."""
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"{relative} is not under TERCET_TEST_DATA", allow_module_level=True)
    return path
