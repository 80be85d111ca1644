"""Lists the tensors of a safetensors checkpoint."""

import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt, TypeAdapter, ValidationError

from tercet.errors import SetupError
from tercet.inference.architectures.tensors import StoredTensor
from tercet.model.files import expect_size, read_safetensors_header

# Which of these a name begins with depends on the class that saved it.
_WRAPPERS = re.compile(r"^(model\.|language_model\.|transformer\.)+")
# Buffers that follow from the config, and the image half of Gemma 3.
_UNUSED = re.compile(
    r"rotary_emb\.inv_freq$|\.attn\.(masked_)?bias$|^(vision_tower|multi_modal_projector)\."
)


class _Entry(BaseModel):
    dtype: str
    shape: tuple[NonNegativeInt, ...]
    data_offsets: tuple[NonNegativeInt, NonNegativeInt]


def list_safetensors(shards: Iterable[Path]) -> dict[str, StoredTensor]:
    """The text model's tensors, by their names within it."""
    tensors = {}
    for shard in shards:
        header, data_offset = read_safetensors_header(shard)
        try:
            entries = TypeAdapter(dict[str, _Entry]).validate_python(header)
        except ValidationError as error:
            raise SetupError(f"{shard} has a damaged header.") from error
        ends = (entry.data_offsets[1] for entry in entries.values())
        expect_size(shard, data_offset + max(ends, default=0))
        for full_name, entry in entries.items():
            name = _WRAPPERS.sub("", full_name)
            if _UNUSED.search(name):
                continue
            start, end = entry.data_offsets
            tensors[name] = StoredTensor(shard, data_offset + start, entry.dtype, entry.shape)
            if tensors[name].byte_count != end - start:
                raise SetupError(f"{shard} has a damaged header: {full_name} has the wrong size.")
    return tensors
