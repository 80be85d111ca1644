"""Loads models onto a GPU with no self-check, so that the tests do the checking."""

import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file

from tercet.inference.architectures.load import load_checkpoint
from tercet.inference.gpu.convert import make_plan
from tercet.inference.gpu.load import fit_runtime
from tercet.inference.settings import RuntimeSettings
from tercet.model.locate import locate_model
from tests.processes import free_port, run_tercet

PRECISIONS = ("bfloat16", "float16", "int8", "int4", "float32")


def gpu_runtime(provider, picker, folder, precision, width=None, **settings):
    """The runtime of a model, by default with its whole head, padding included."""
    source = locate_model(str(folder), weights=True)
    checkpoint = load_checkpoint(source)
    plan = make_plan(provider, checkpoint.architecture, precision)
    settings = RuntimeSettings(**{"kv_cache_mb": 8, **settings})
    width = width or checkpoint.architecture.vocabulary_size
    return fit_runtime(provider, picker, source, checkpoint, plan, settings, width)


def change_weights(folder, change):
    path = folder / "model.safetensors"
    tensors = {name: each.astype(np.float32) for name, each in load_file(path).items()}
    change(tensors)
    save_file({name: each.astype(ml_dtypes.bfloat16) for name, each in tensors.items()}, path)
    return folder


def refusal(model, *flags, **environment):
    """What `tercet inference` says as it fails to start."""
    result = run_tercet("inference", model, "--port", free_port(), *flags, env=environment)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    return " ".join(result.stderr.split())
