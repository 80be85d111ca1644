"""Lists and dequantises the tensors of a GGUF model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize
from numpy.typing import NDArray

from tercet.errors import SetupError
from tercet.inference.architectures.description import BlockQuantised, Floats, Linear
from tercet.inference.architectures.tensors import FLOAT_BYTES, StoredTensor
from tercet.model.files import expect_size
from tercet.model.gguf import GgufFile

_BLOCK = 32
_SLAB_WEIGHTS = 2**18  # Dequantised at a time, so that the temporaries stay in the CPU's cache.

# The types whose weights are small integers times one scale for every 32. Each has the width that
# holds its integers, and the bytes that end a block in which every integer is 1.
_CARRIED_OVER: dict[str, tuple[Literal[4, 8], bytes]] = {
    "Q4_0": (4, b"\x99" * 16),
    "Q5_0": (8, b"\xff" * 4 + b"\x11" * 16),
    "Q8_0": (8, b"\x01" * 32),
    "IQ4_NL": (8, b"\x88" * 16),
    "IQ4_XS": (8, b"\x88" * 128),
    "MXFP4": (8, b"\x11" * 16),
}
# Ollama keeps a model's image half in the same file.
_IMAGE_PREFIXES = ("v.", "mm.")


@dataclass(frozen=True)
class QuantisedTensor(StoredTensor):
    """A tensor in one of ggml's block formats."""

    @property
    def byte_count(self) -> int:
        block_weights, block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[self.type_name]]
        if not self.shape or self.shape[-1] % block_weights:
            raise SetupError(f"{self.file} is damaged: a tensor's rows are not whole blocks.")
        return math.prod(self.shape) // block_weights * block_bytes

    def read(self) -> Linear:
        rows = self.read_bytes().reshape(math.prod(self.shape[:-1]), -1)
        weight = np.empty((len(rows), self.shape[-1]), np.float32)
        blocks = None
        if self.type_name in _CARRIED_OVER:
            scales = np.empty((len(rows), self.shape[-1] // _BLOCK), np.float32)
            bits = _CARRIED_OVER[self.type_name][0]
            blocks = BlockQuantised(bits, np.empty(weight.shape, np.uint8), scales)
        step = max(1, _SLAB_WEIGHTS // self.shape[-1])
        for start in range(0, len(rows), step):
            slab = slice(start, start + step)
            weight[slab] = _dequantise(rows[slab], self.type_name)
            if blocks:
                blocks.scales[slab] = self._scales(rows[slab])
                blocks.codes[slab] = _codes(weight[slab], blocks.scales[slab], blocks.bits)
        return Linear(weight.reshape(self.shape), quantised=blocks)

    def _scales(self, rows: NDArray[np.uint8]) -> Floats:
        """Dequantising blocks of ones gives their scales, however the type packs them."""
        ones = np.frombuffer(_CARRIED_OVER[self.type_name][1], np.uint8)
        block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[self.type_name]][1]
        blocks = rows.reshape(-1, block_bytes).copy()
        blocks[:, -len(ones) :] = ones
        return _dequantise(blocks.reshape(rows.shape), self.type_name)[:, ::_BLOCK]


def list_gguf_tensors(parts: Sequence[GgufFile]) -> dict[str, StoredTensor]:
    """The text model's tensors, from all the parts of a GGUF model."""
    expected = parts[0].metadata.optional("split.count", int, 1) or 1
    if len(parts) != expected:
        raise SetupError(
            f"{parts[0].path} is one of {expected} parts, and {len(parts)} were found. Keep them "
            f"in one folder, with names that end like -00001-of-{expected:05}.gguf.",
            reason="MODEL_FILE_MISSING",
        )
    tensors: dict[str, StoredTensor] = {}
    for part in parts:
        infos = [
            info for info in part.tensors.values() if not info.name.startswith(_IMAGE_PREFIXES)
        ]
        type_names = {kind: _readable_type(part, kind) for kind in {i.ggml_type for i in infos}}
        end = 0
        for info in infos:
            type_name = type_names[info.ggml_type]
            stored = StoredTensor if type_name in FLOAT_BYTES else QuantisedTensor
            tensors[info.name] = stored(part.path, info.offset, type_name, info.shape)
            end = max(end, info.offset + tensors[info.name].byte_count)
        expect_size(part.path, end)
    return tensors


def _readable_type(part: GgufFile, ggml_type: int) -> str:
    name = next((kind.name for kind in GGMLQuantizationType if kind == ggml_type), str(ggml_type))
    try:
        if name not in FLOAT_BYTES:
            _dequantise(np.zeros(GGML_QUANT_SIZES[GGMLQuantizationType[name]][1], np.uint8), name)
    except (KeyError, NotImplementedError):
        raise SetupError(
            f"{part.path} holds weights of ggml type {name}, which Tercet cannot read.",
            reason="UNSUPPORTED_WEIGHT_TYPE",
        ) from None
    return name


def _dequantise(rows: NDArray[np.uint8], type_name: str) -> Floats:
    return dequantize(rows, GGMLQuantizationType[type_name])


def _codes(weight: Floats, scales: Floats, bits: int) -> Floats:
    divisors = np.where(scales == 0, 1, scales)[..., None]
    integers = np.rint(weight.reshape(len(weight), -1, _BLOCK) / divisors)
    codes: Floats = integers.reshape(weight.shape) + 2 ** (bits - 1)
    return codes
