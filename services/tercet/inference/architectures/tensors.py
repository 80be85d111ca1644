"""One stored tensor, and how it becomes floats."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tercet.errors import SetupError
from tercet.inference.architectures.description import Linear

FLOAT_BYTES = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2}


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor lies. Its type has the name that safetensors or GGUF gives it."""

    file: Path
    offset: int
    type_name: str
    shape: tuple[int, ...]

    @property
    def byte_count(self) -> int:
        if self.type_name not in FLOAT_BYTES:
            raise SetupError(
                f"{self.file} holds {self.type_name} weights, which Tercet cannot read.",
                reason="UNSUPPORTED_WEIGHT_TYPE",
            )
        return math.prod(self.shape) * FLOAT_BYTES[self.type_name]

    def read(self) -> Linear:
        # Importing this takes half a second, and a model that is already converted reads nothing.
        from ml_dtypes import bfloat16

        dtype = bfloat16 if self.type_name == "BF16" else f"<f{FLOAT_BYTES[self.type_name]}"
        return Linear(self.read_bytes().view(dtype).reshape(self.shape))

    def read_bytes(self) -> NDArray[np.uint8]:
        # Read and not mapped, so that a converted tensor's pages leave the process with it.
        return np.fromfile(self.file, np.uint8, self.byte_count, offset=self.offset)
