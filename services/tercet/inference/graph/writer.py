"""Writes an ONNX graph node by node, with its weights going straight to disk."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, BinaryIO

import lazy_loader
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

if TYPE_CHECKING:
    import onnx_ir as ir

    Value = ir.Value
else:
    # Importing it takes a second, and a model that is already converted never uses it.
    ir, Value = lazy_loader.load("onnx_ir"), object

GRAPH_FILE = "model.onnx"

# ONNX Runtime maps weights, without copying them, when they start on a page.
_PAGE_BYTES = 65536
_INLINE_BYTES = 1024
_OPSETS = {"": 24, "com.microsoft": 1}


class GraphWriter:
    """A graph under construction. Large constants are appended to `weights_file` at once."""

    def __init__(self, weights_file: BinaryIO) -> None:
        self._file = weights_file
        self._graph = ir.Graph([], [], nodes=[], opset_imports=_OPSETS, name="decoder")
        self._scope = self._graph
        self._small_constants: dict[tuple[object, ...], Value] = {}
        self._numbers = count()

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | None]) -> Value:
        value = ir.val(name, _data_type(dtype), shape)
        self._graph.inputs.append(value)
        return value

    def output(self, name: str, dtype: DTypeLike, value: Value) -> None:
        value.name, value.dtype = name, _data_type(dtype)
        self._graph.outputs.append(value)

    def op(self, name: str, *inputs: Value | None, **attributes: Any) -> Value:
        """Add a node with one output. `name` may begin with a domain, as "com.microsoft.Gelu"."""
        return self.ops(1, name, *inputs, **attributes)[0]

    def ops(
        self, output_count: int, name: str, *inputs: Value | None, **attributes: Any
    ) -> Sequence[Value]:
        """Add a node with several outputs. An attribute that is None is left out."""
        domain, _, op_type = name.rpartition(".")
        given = {key: value for key, value in attributes.items() if value is not None}
        node = ir.node(op_type, inputs, given, domain=domain, num_outputs=output_count)
        for value in node.outputs:
            # A branch would number its own from 0, and hide those outside it.
            value.name = self._new_name()
        self._scope.append(node)
        return node.outputs

    def choose(
        self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """The result of `then` or of `otherwise`. Only the chosen one's nodes run."""
        outer, branches = self._scope, {}
        for name, write in (("then_branch", then), ("else_branch", otherwise)):
            self._scope = branches[name] = ir.Graph([], [], nodes=[], name=name)
            branches[name].outputs.append(write())
        self._scope = outer
        return self.op("If", condition, **branches)

    def each(self, write: Callable[..., Value], *inputs: Value, rank: int) -> Value:
        """Stack the float32 results of `write`, run on each slice of the inputs' first axis."""
        outer = self._scope
        slices = [ir.val(self._new_name(), each.dtype) for each in inputs]
        self._scope = body = ir.Graph(slices, [], nodes=[], name="body")
        body.outputs.append(result := write(*slices))
        result.dtype, result.shape = ir.DataType.FLOAT, ir.Shape([None] * rank)
        self._scope = outer
        return self.op("Scan", *inputs, body=body, num_scan_inputs=len(inputs))

    def reshape(self, value: Value, *shape: int) -> Value:
        """0 keeps a dimension, and -1 takes what is left."""
        return self.op("Reshape", value, self.constant(shape, np.int64))

    def transpose(self, value: Value) -> Value:
        """Swap the last two of four dimensions."""
        return self.op("Transpose", value, perm=[0, 1, 3, 2])

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.op("Cast", value, to=_data_type(dtype).value)

    def convert(self, value: Value, given: np.dtype[Any], wanted: np.dtype[Any]) -> Value:
        """Cast only if the types differ."""
        return value if given == wanted else self.cast(value, wanted)

    def scaled(self, value: Value, factor: float, dtype: DTypeLike = np.float32) -> Value:
        return value if factor == 1 else self.op("Mul", value, self.constant(factor, dtype))

    def softcapped(self, value: Value, cap: float | None) -> Value:
        """Squeeze float32 values to within `cap` of zero, if there is one."""
        return self.scaled(self.op("Tanh", self.scaled(value, 1 / cap)), cap) if cap else value

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(values, dtype, order="C")
        if array.nbytes > _INLINE_BYTES:
            return self._register(self._append_to_file(array))
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._small_constants:
            self._small_constants[key] = self._register(ir.tensor(array, name=self._new_name()))
        return self._small_constants[key]

    def save(self, path: Path) -> None:
        """Write the graph, which must be in the same folder as the weights."""
        path.write_bytes(ir.to_proto(ir.Model(self._graph, ir_version=11)).SerializeToString())

    def _append_to_file(self, array: NDArray[Any]) -> ir.ExternalTensor:
        offset = self._file.seek(-self._file.tell() % _PAGE_BYTES, 1)
        self._file.write(array.reshape(-1).view(np.uint8).data)
        return ir.ExternalTensor(
            Path(self._file.name).name,
            offset,
            array.nbytes,
            _data_type(array.dtype),
            shape=ir.Shape(array.shape),
            name=self._new_name(),
        )

    def _register(self, tensor: ir.TensorProtocol) -> Value:
        value = ir.val(tensor.name, const_value=tensor)
        self._graph.register_initializer(value)
        return value

    def _new_name(self) -> str:
        return f"value_{next(self._numbers)}"


def write_graph(folder: Path, write: Callable[[GraphWriter], object]) -> None:
    """Fill `folder` with GRAPH_FILE and its weights."""
    with (folder / "weights.bin").open("wb") as weights_file:
        write(graph := GraphWriter(weights_file))
    graph.save(folder / GRAPH_FILE)


@contextmanager
def temporary_graph(write: Callable[[GraphWriter], object]) -> Iterator[Path]:
    """The file of a graph that is too small to be worth caching."""
    # Windows cannot delete weights that a session still has mapped.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_graph(Path(folder), write)
        yield Path(folder, GRAPH_FILE)


def _data_type(dtype: DTypeLike) -> ir.DataType:
    return ir.DataType.from_numpy(np.dtype(dtype))
