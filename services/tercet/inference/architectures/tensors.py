"""One stored tensor, and how it becomes floats."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tercet.errors import SetupError
from tercet.inference.architectures.description import Linear

FLOAT_TYPES: dict[str, np.dtype[Any]] = {
    "F64": np.dtype("<f8"),
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": np.dtype(ml_dtypes.bfloat16),
}


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor lies. Its type has the name that safetensors or GGUF gives it."""

    file: Path
    offset: int
    type_name: str
    shape: tuple[int, ...]

    @property
    def byte_count(self) -> int:
        if self.type_name not in FLOAT_TYPES:
            raise SetupError(
                f"{self.file} holds {self.type_name} weights, which Tercet cannot read.",
                reason="UNSUPPORTED_WEIGHT_TYPE",
            )
        return math.prod(self.shape) * FLOAT_TYPES[self.type_name].itemsize

    def read(self) -> Linear:
        return Linear(self.read_bytes().view(FLOAT_TYPES[self.type_name]).reshape(self.shape))

    def read_bytes(self) -> NDArray[np.uint8]:
        # Read and not mapped, so that a converted tensor's pages leave the process with it.
        return np.fromfile(self.file, np.uint8, self.byte_count, offset=self.offset)
