"""The facts that `tercet inspect` shows, taken from the code that the services run."""

import math
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from tercet.errors import SetupError
from tercet.inference import memory
from tercet.inference.architectures.description import Architecture
from tercet.inference.architectures.load import load_architecture
from tercet.inference.ready_made.export import read_export
from tercet.model.defaults import load_generation_defaults
from tercet.model.locate import locate_model
from tercet.model.source import ModelSource
from tercet.model.template import ChatTemplate
from tercet.model.tokenizers.find import tokenizer_files
from tercet.model.vocabulary import Vocabulary, load_vocabulary
from tercet.parser.resolve import Resolver

_PRECISIONS = ("int4", "int8", "float16", "float32")


class Fact(NamedTuple):
    """One line, for programs and for people. With no text, people are not shown it."""

    name: str
    value: object
    text: str


def describe_model(
    spec: str, revision: str | None, chat_template: Path | None, device_id: int
) -> list[Fact]:
    source = locate_model(spec, weights=False, revision=revision)
    if source.kind != "checkpoint":
        source = locate_model(spec, weights=True, revision=revision)
    facts = [
        Fact("Model", source.name, source.name),
        Fact("Source", {"kind": source.kind, "path": str(source.path)}, _source_text(source)),
    ]
    try:
        if source.kind == "onnx":
            facts += _export_facts(source)
        else:
            facts += _architecture_facts(source, device_id)
    except SetupError as error:
        # The tokenizer and the parser still serve a model whose architecture is not built.
        if error.reason not in ("UNSUPPORTED_ARCHITECTURE", "UNSUPPORTED_WEIGHT_TYPE"):
            raise
        facts.append(Fact("Unsupported", str(error), str(error)))
    vocabulary = load_vocabulary(source, chat_template)
    return [*facts, *_chat_facts(source, vocabulary, chat_template), *_default_facts(source)]


def _source_text(source: ModelSource) -> str:
    kind = {"checkpoint": "safetensors", "gguf": "GGUF", "onnx": "ONNX export"}[source.kind]
    return f"{kind}, {source.path}"


def _architecture_facts(source: ModelSource, device_id: int) -> Iterator[Fact]:
    model = load_architecture(source)
    tables = 1 if model.tied_embeddings else 2
    weights = memory.layer_weight_count(model) + tables * model.vocabulary_size * model.hidden_size
    yield Fact(
        "Architecture",
        model.name,
        f"{model.name}: {weights / 1e6:,.0f}M weights, {len(model.layers)} layers of width "
        f"{model.hidden_size:,}, {model.query_heads} query and {model.kv_heads} KV heads",
    )

    text = f"{model.context_tokens:,} tokens"
    if windows := [layer.window_tokens for layer in model.layers if layer.window_tokens]:
        text += f"; {len(windows)} layers see only the last {windows[0]:,}"
    longer = load_architecture(source, model.context_tokens + 1)
    if longer.context_tokens > model.context_tokens:
        text += f"; up to {longer.context_tokens:,} with --context-tokens, which selects long rope"
    yield Fact("Context", model.context_tokens, text)

    sizes = {precision: memory.weight_bytes(model, precision) for precision in _PRECISIONS}
    yield _memory_fact("Memory", sizes, memory.available_bytes())
    if find_spec("onnxruntime"):  # The light image has none.
        yield from _gpu_facts(model, device_id)
    token_bytes = memory.kv_bytes_per_token(model, number_bytes=2)
    yield Fact(
        "KV cache",
        {"bytes_per_token": token_bytes},
        f"{_size(token_bytes * 1024)} for each 1,024 tokens, or twice that in float32",
    )


def _gpu_facts(model: Architecture, device_id: int) -> Iterator[Fact]:
    """For an NVIDIA GPU, if there is one. WebGPU does not tell how much memory it has."""
    from tercet.inference.gpu.nvidia import has_nvidia_gpu

    if not has_nvidia_gpu():
        return
    from tercet.inference.gpu.convert import make_plan
    from tercet.inference.gpu.cuda import Cuda

    try:
        gpu = Cuda(device_id)
        free = gpu.free_bytes()
    except SetupError as error:
        yield Fact("GPU memory", {"error": str(error)}, str(error))
        return
    precisions = ("int4", "int8", gpu.half.name, "float32")
    sizes = {each: make_plan(gpu, model, each).weight_bytes(model) for each in precisions}
    yield _memory_fact("GPU memory", sizes, free)


def _export_facts(source: ModelSource) -> Iterator[Fact]:
    export = read_export(source)
    yield Fact("Architecture", export.architecture, export.architecture)
    yield Fact("Context", export.context_tokens, f"{export.context_tokens:,} tokens")
    yield _memory_fact("Memory", {"as exported": export.weight_bytes}, memory.available_bytes())


def _memory_fact(name: str, sizes: dict[str, int], available: int) -> Fact:
    needs = ", ".join(f"{_size(size)} ({precision})" for precision, size in sizes.items())
    return Fact(
        name,
        {"weight_bytes": sizes, "available_bytes": available},
        f"weights need {needs}; {_size(available)} is available",
    )


def _size(byte_count: int) -> str:
    mebibytes = byte_count / 2**20
    return f"{mebibytes / 1024:.1f} GiB" if mebibytes >= 1024 else f"{math.ceil(mebibytes)} MiB"


def _chat_facts(source: ModelSource, vocabulary: Vocabulary, given: Path | None) -> Iterator[Fact]:
    yield Fact("Vocabulary", vocabulary.size, f"{vocabulary.size:,} tokens")

    template = ChatTemplate.of(vocabulary)
    family = vocabulary.family.name if vocabulary.family else None
    if template is None:
        origin = "none, so only plain completion works; give one with --chat-template"
    elif given:
        origin = f"from {given}"
    elif tokenizer_files(source).chat_templates:
        origin = f"the model's own, of the {family} family" if family else "the model's own"
    else:
        origin = f"built in for the {family} family, whose markers are in the vocabulary"
    if template and template.option_names:
        origin += f"; options: {', '.join(template.option_names)}"
    yield Fact("Template", template and {"family": family, "source": template.source}, origin)

    found = Resolver(template, vocabulary.markers).resolve()
    yield Fact("Tool format", found.tool_format, f"{found.tool_format}. {found.explanation}")
    reasoning = found.reasoning_format or None
    yield Fact("Reasoning format", reasoning, reasoning or "none")

    texts = {token_id: text for text, token_id in vocabulary.added_tokens.items()}
    stops = {
        texts.get(each) or vocabulary.token_bytes[each].decode(errors="replace"): each
        for each in vocabulary.eos_ids
    }
    listed = ", ".join(f"{text} ({token_id})" for text, token_id in stops.items())
    yield Fact("Stop tokens", stops, listed or "none")


def _default_facts(source: ModelSource) -> Iterator[Fact]:
    defaults = load_generation_defaults(source)
    sampling = ", ".join(f"{name} {value:g}" for name, value in defaults.sampling().items())
    yield Fact("Stop strings", defaults.stop_strings, ", ".join(map(repr, defaults.stop_strings)))
    yield Fact("Sampling", defaults.sampling(), sampling or "no defaults")
    yield Fact("Not applied", defaults.unused, ", ".join(defaults.unused))
    yield Fact("System prompt", source.system_prompt, source.system_prompt or "")
    yield Fact("Notes", source.notes, " ".join(source.notes))
