"""What the operator chooses about how a model runs."""

from dataclasses import dataclass
from typing import Annotated, Literal

import typer

Device = Literal["auto", "cpu", "cuda", "webgpu"]
Precision = Literal["auto", "float32", "float16", "bfloat16", "int8", "int4"]

MAX_QUEUED_REQUESTS = 256


@dataclass(frozen=True)
class RuntimeSettings:
    """Each is also a flag. None leaves the choice to the device."""

    device: Annotated[
        Device, typer.Option(help="auto is cuda where there is an NVIDIA GPU, and otherwise cpu.")
    ] = "auto"
    device_id: Annotated[int, typer.Option(help="Which GPU to use.", min=0)] = 0
    precision: Annotated[
        Precision, typer.Option(help="The weights' format. auto is int8 on the CPU.")
    ] = "auto"
    context_tokens: Annotated[
        int | None,
        typer.Option(help="The longest prompt and output. Default: as much as fits.", min=2),
    ] = None
    kv_cache_mb: Annotated[
        int | None,
        typer.Option(help="The KV store's size. Default: by the memory that is free.", min=1),
    ] = None
    threads: Annotated[
        int | None, typer.Option(help="CPU threads. Default: one for each usable core.", min=1)
    ] = None

    @property
    def kv_cache_bytes(self) -> int | None:
        return self.kv_cache_mb and self.kv_cache_mb * 2**20
