"""Checks a GPU, fits a model and its KV store into it, and checks the result."""

from dataclasses import replace
from functools import partial

from tercet.errors import SetupError
from tercet.inference import memory
from tercet.inference.architectures.description import Architecture, Checkpoint
from tercet.inference.architectures.load import load_checkpoint
from tercet.inference.cpu.convert import write_cpu_model
from tercet.inference.cpu.runtime import CpuRuntime
from tercet.inference.engine.runtime import Chunk
from tercet.inference.engine.sampling import Sampling
from tercet.inference.gpu import self_check
from tercet.inference.gpu.convert import Plan, make_plan, write_model
from tercet.inference.gpu.layout import BATCH_SIZES
from tercet.inference.gpu.miniature import miniature
from tercet.inference.gpu.picker import Picker
from tercet.inference.gpu.picker_check import check_picker, sample_draw
from tercet.inference.gpu.provider import Provider, unusable
from tercet.inference.gpu.runtime import GpuRuntime
from tercet.inference.graph.convert import cached_graph
from tercet.inference.graph.linear import LinearScheme
from tercet.inference.graph.writer import temporary_graph
from tercet.inference.settings import RuntimeSettings
from tercet.model.source import ModelSource

_LEAST_CONTEXT_TOKENS = 1024
_MOST_KV_TOKENS = 2**22
_LEAST_SEQUENCES = 32
# A row of logits is held about this many times, by captures and by the picker's stages.
_COPIES_OF_LOGITS = 30
# The shares of the memory beside the weights that go to logits, and that are left alone.
_LOGITS_SHARE = 0.2
_SPARE_SHARE = 0.1
_LEAST_SPARE_BYTES = 2**29
# For a device that does not tell how much memory it has.
_BLIND_KV_BYTES = 2**30


def load_gpu_runtime(
    provider: Provider, source: ModelSource, settings: RuntimeSettings, vocabulary_size: int
) -> GpuRuntime:
    """Convert the model if need be, and load it.

    Raises:
        SetupError: The model does not fit, or the device fails the self-check.
    """
    checkpoint = load_checkpoint(source, settings.context_tokens)
    model = checkpoint.architecture
    plan = make_plan(provider, model, _precision(provider, source, model, settings))
    width, picker = min(vocabulary_size, model.vocabulary_size), Picker(provider)
    try:
        _check_miniature(provider, picker, checkpoint, plan)
        check_picker(provider, picker, width)
        runtime = fit_runtime(provider, picker, source, checkpoint, plan, settings, width)
        self_check.check_loaded(runtime)
    except SetupError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no common class.
        raise unusable(
            provider.name,
            f"a run failed in the self-check: {error!s:.500} If memory ran out, lower "
            "--precision or --kv-cache-mb. Otherwise update the driver, or use --device cpu.",
        ) from error
    return runtime


def fit_runtime(
    provider: Provider,
    picker: Picker,
    source: ModelSource,
    checkpoint: Checkpoint,
    plan: Plan,
    settings: RuntimeSettings,
    width: int,
) -> GpuRuntime:
    """Load a model with the batch and KV store that the device has room for, and check nothing."""
    model, free = checkpoint.architecture, provider.free_bytes()
    token_bytes = plan.kv_bytes_per_token(model)
    context = settings.context_tokens or min(model.context_tokens, _LEAST_CONTEXT_TOKENS)
    least = settings.kv_cache_bytes or (context + -context % plan.block_tokens) * token_bytes
    weights = plan.weight_bytes(model)
    max_sequences = _LEAST_SEQUENCES
    if free is not None:
        _check_room(source, weights + least, free)
        rows = _LOGITS_SHARE * (free - weights) / (_COPIES_OF_LOGITS * 4 * width)
        max_sequences = max(size for size in BATCH_SIZES if size <= max(rows, _LEAST_SEQUENCES))

    variant = f"gpu, {plan}, {width} ids"
    graph = cached_graph(source, checkpoint, variant, partial(write_model, checkpoint, plan, width))
    runtime = GpuRuntime(provider, picker, graph, model, plan, width, max_sequences)
    kv_bytes = settings.kv_cache_bytes or max(least, _BLIND_KV_BYTES)
    if free is not None:
        _rehearse(runtime)
        left = provider.free_bytes() or 0
        # Captures are made as their shapes turn up, and each batch size keeps its own logits.
        spare = 4 * width * sum(size for size in BATCH_SIZES if size <= max_sequences)
        spare += max(_LEAST_SPARE_BYTES, int(_SPARE_SHARE * left))
        _check_room(source, free - left + spare + least, free)
        kv_bytes = settings.kv_cache_bytes or left - spare
    if kv_bytes < plan.block_tokens * token_bytes:
        needed = -(-plan.block_tokens * token_bytes // 2**20)
        raise SetupError(
            f"--kv-cache-mb must be at least {needed} to hold one block of this model."
        )
    runtime.make_store(min(kv_bytes // token_bytes, _MOST_KV_TOKENS))
    return runtime


def _precision(
    provider: Provider, source: ModelSource, model: Architecture, settings: RuntimeSettings
) -> str:
    if settings.precision != "auto":
        return settings.precision
    # A file that was quantised to fit should not come back at full size.
    stored = sum(file.stat().st_size for file in source.weight_files)
    quantised = source.kind == "gguf" and stored < 0.8 * memory.weight_bytes(model, "float16")
    return "int8" if quantised else provider.half.name


def _check_miniature(provider: Provider, picker: Picker, real: Checkpoint, plan: Plan) -> None:
    small = miniature(real, plan.scheme)
    model, kv_tokens = small.architecture, self_check.kv_tokens_needed(plan.block_tokens)
    width = model.vocabulary_size
    with (
        temporary_graph(partial(write_model, small, plan, width)) as graph,
        temporary_graph(partial(write_cpu_model, small, LinearScheme())) as cpu_graph,
    ):
        runtime = GpuRuntime(provider, picker, graph, model, plan, width, _LEAST_SEQUENCES)
        runtime.make_store(kv_tokens)
        reference = CpuRuntime(cpu_graph, model, "float32", width, kv_tokens)
        self_check.check_logits(runtime, reference, self_check.TOLERANCES[plan.scheme.dtype.name])


def _rehearse(runtime: GpuRuntime) -> None:
    """Run the largest step there can be, so that the memory it needs is no longer free."""
    info = runtime.info
    length = min(runtime.run_tokens // info.max_sequences, info.context_tokens)
    blocks = list(range(-(-length // info.block_tokens)))
    runtime.make_store(len(blocks) * info.block_tokens)
    for settings in (Sampling(repetition_penalty=2), Sampling(temperature=100, top_p=0.99)):
        draw = replace(sample_draw(settings, info.logits_width, masked=True), position=length)
        runtime.step([Chunk([0] * length, 0, blocks, [draw])] * info.max_sequences)


def _check_room(source: ModelSource, needed: int, free: int) -> None:
    if needed > free:
        raise SetupError(
            f"{source.name} needs {needed / 2**30:.1f} GiB of the GPU's memory, and "
            f"{free / 2**30:.1f} GiB is free. Lower --precision, --context-tokens or "
            "--kv-cache-mb, or choose another GPU with --device-id.",
            reason="MODEL_TOO_LARGE",
            needed_bytes=needed,
            available_bytes=free,
        )
