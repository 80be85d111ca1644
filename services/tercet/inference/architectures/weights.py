"""Matches a file's tensors to an architecture, and gives readers for them.

Every name and shape is checked at once, from the file's header. The data is read only on demand.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tercet.errors import SetupError
from tercet.inference.architectures.description import (
    Architecture,
    BlockQuantised,
    Floats,
    LayerWeights,
    Linear,
    Norm,
    Weights,
)
from tercet.inference.architectures.names import TensorNames
from tercet.inference.architectures.tensors import StoredTensor


def plan_weights(
    model: str, architecture: Architecture, names: TensorNames, tensors: Mapping[str, StoredTensor]
) -> Weights:
    """Refuse a tensor that is missing, has the wrong shape, or would be left out."""
    plan = _Plan(model, architecture, names, tensors)
    width, rows = architecture.hidden_size, architecture.vocabulary_size
    # Of two tied tensors only one is saved, and it may be either.
    only_head = architecture.tied_embeddings and f"{names.embedding}.weight" not in tensors
    embedding = plan.matrix(names.head if only_head else names.embedding, rows, width)
    layers = [plan.layer(index) for index in range(len(architecture.layers))]
    positions = None
    if name := names.position_embedding:
        positions = plan.floats(f"{name}.weight", architecture.context_tokens, width)
    weights = Weights(
        embedding=embedding,
        layer=lambda index: layers[index](),
        final_norm=plan.norm(names.final_norm, width),
        head=embedding if architecture.tied_embeddings else plan.matrix(names.head, rows, width),
        position_embedding=positions,
    )
    if unused := sorted(tensors.keys() - plan.used):
        raise SetupError(
            f"{model} has {len(unused)} tensors that Tercet's {architecture.name} architecture "
            f"does not use, such as {unused[0]}. Leaving them out would change its answers.",
            reason="UNSUPPORTED_ARCHITECTURE",
        )
    return weights


class _Plan:
    def __init__(
        self,
        model: str,
        architecture: Architecture,
        names: TensorNames,
        tensors: Mapping[str, StoredTensor],
    ) -> None:
        self._model = model
        self._architecture = architecture
        self._names = names
        self._tensors = tensors
        self.used: set[str] = set()

    def layer(self, index: int) -> Callable[[], LayerWeights]:
        sizes, names = self._architecture, self._names
        prefix = names.layer.format(index)
        width, head = sizes.hidden_size, sizes.head_size
        queries, keys = sizes.query_heads * head, sizes.kv_heads * head

        def projection(parts: Sequence[str], rows: list[int], inputs: int) -> Callable[[], Linear]:
            stored_rows = rows if len(parts) > 1 else [sum(rows)]
            readers = [
                self.matrix(prefix + part, count, inputs, transposed=names.transposed)
                for part, count in zip(parts, stored_rows, strict=True)
            ]
            return lambda: _join([read() for read in readers])

        qkv = projection(names.qkv, [queries, keys, keys], width)
        mlp_rows = [sizes.mlp_size] * (2 if sizes.gated_mlp else 1)
        readers: dict[str, Callable[[], Any]] = {
            "qkv": (lambda: _split_rotary_pairs(qkv(), sizes)) if names.interleaved_rotary else qkv,
            "attention_output": projection([names.attention_output], [width], queries),
            "mlp_input": projection(names.mlp_input, mlp_rows, width),
            "mlp_output": projection([names.mlp_output], [width], sizes.mlp_size),
        }
        norms = {
            "attention_norm": (names.attention_norm, width),
            "query_norm": (names.query_norm, head),
            "key_norm": (names.key_norm, head),
            "attention_output_norm": (names.attention_output_norm, width),
            "mlp_norm": (names.mlp_norm, width),
            "mlp_output_norm": (names.mlp_output_norm, width),
        }
        for role, (name, size) in norms.items():
            if name:
                readers[role] = self.norm(prefix + name, size)
        return lambda: LayerWeights(**{role: read() for role, read in readers.items()})

    def matrix(
        self, name: str, outputs: int, inputs: int, *, transposed: bool = False
    ) -> Callable[[], Linear]:
        shape = (inputs, outputs) if transposed else (outputs, inputs)
        weight, bias = self._take(f"{name}.weight", shape), self._bias(name, outputs)
        if transposed:
            return lambda: Linear(np.ascontiguousarray(weight.read().weight.T), bias())
        return lambda: replace(weight.read(), bias=bias())

    def norm(self, name: str, size: int) -> Callable[[], Norm]:
        weight = self.floats(f"{name}.weight", size)
        bias = self._bias(name, size) if self._architecture.norm == "layer" else lambda: None
        return lambda: Norm(weight() + np.float32(self._names.norm_offset), bias())

    def floats(self, name: str, *shape: int) -> Callable[[], Floats]:
        tensor = self._take(name, shape)
        return lambda: tensor.read().weight.astype(np.float32)

    def _bias(self, name: str, size: int) -> Callable[[], Floats | None]:
        present = f"{name}.bias" in self._tensors
        return self.floats(f"{name}.bias", size) if present else lambda: None

    def _take(self, name: str, shape: tuple[int, ...]) -> StoredTensor:
        if name not in self._tensors:
            raise SetupError(f"{self._model} lacks the tensor {name}.", reason="MISSING_TENSOR")
        tensor = self._tensors[name]
        if tensor.shape != shape:
            raise SetupError(
                f"In {self._model}, {name} has the shape {list(tensor.shape)}, "
                f"but the model's settings call for {list(shape)}.",
                reason="WRONG_TENSOR_SHAPE",
            )
        self.used.add(name)
        return tensor


def _join(parts: list[Linear]) -> Linear:
    if len(parts) == 1:
        return parts[0]
    types = {part.weight.dtype for part in parts}
    weight = np.concatenate(
        [part.weight for part in parts], dtype=types.pop() if len(types) == 1 else np.float32
    )
    bias = None
    if any(part.bias is not None for part in parts):
        zeros = [np.zeros(len(part.weight), np.float32) for part in parts]
        bias = np.concatenate(
            [z if part.bias is None else part.bias for part, z in zip(parts, zeros, strict=True)]
        )
    blocks = [part.quantised for part in parts if part.quantised]
    return Linear(weight, bias, _join_blocks(blocks) if len(blocks) == len(parts) else None)


def _join_blocks(parts: list[BlockQuantised]) -> BlockQuantised:
    """Where widths differ, 4-bit codes are recentred as 8-bit ones, which loses nothing."""
    bits = max(part.bits for part in parts)
    codes = [part.codes + np.uint8(2 ** (bits - 1) - 2 ** (part.bits - 1)) for part in parts]
    scales = [part.scales for part in parts]
    return BlockQuantised(bits, np.concatenate(codes), np.concatenate(scales))


def _split_rotary_pairs(qkv: Linear, sizes: Architecture) -> Linear:
    """Put each query and key head's even rows before its odd ones, as `Rotary` pairs them."""
    order = np.arange(len(qkv.weight))
    rotated = (sizes.query_heads + sizes.kv_heads) * sizes.head_size
    order[:rotated] = order[:rotated].reshape(-1, sizes.head_size // 2, 2).swapaxes(1, 2).ravel()
    blocks = qkv.quantised
    return Linear(
        qkv.weight[order],
        None if qkv.bias is None else qkv.bias[order],
        blocks and replace(blocks, codes=blocks.codes[order], scales=blocks.scales[order]),
    )
