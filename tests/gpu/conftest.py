import os
from functools import cache

import pytest

from tercet.errors import SetupError
from tercet.inference.devices import open_provider
from tercet.inference.gpu.nvidia import has_nvidia_gpu
from tercet.inference.gpu.picker import Picker
from tests.tiny_models import write_model


@pytest.fixture(scope="session", params=["cuda", "webgpu"] if has_nvidia_gpu() else ["webgpu"])
def device(request):
    """A provider and its picker. An NVIDIA GPU must work, and so must WebGPU in CI."""
    try:
        provider = open_provider(request.param, 0)
        return provider, Picker(provider)
    except SetupError as error:
        if request.param == "cuda" or os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of a tiny model, by its name."""
    root = tmp_path_factory.mktemp("gpu")
    return cache(lambda name: write_model(root / name, name))
