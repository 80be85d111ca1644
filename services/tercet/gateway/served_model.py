"""The one model that the three services must agree on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache

from tercet.errors import SetupError
from tercet.v1.inference_pb2 import GetModelResponse
from tercet.v1.parser_pb2 import BuildGrammarResponse, DetectFormatResponse
from tercet.v1.tokenizer_pb2 import TokenizerInfo

_KNOWN_GRAMMAR_BYTES = 16 * 2**20
_GRAMMAR_OVERHEAD_BYTES = 2048
_KNOWN_TAILS = 64


def _grammar_cache() -> LRUCache[bytes, BuildGrammarResponse]:
    return LRUCache(_KNOWN_GRAMMAR_BYTES, lambda each: each.ByteSize() + _GRAMMAR_OVERHEAD_BYTES)


@dataclass(frozen=True)
class ServedModel:
    """What each service says about the model, and their answers that hold as long as that does."""

    engine: GetModelResponse
    tokenizer: TokenizerInfo
    format: DetectFormatResponse
    known_pieces: dict[int, bytes] = field(default_factory=dict)
    known_grammars: LRUCache[bytes, BuildGrammarResponse] = field(default_factory=_grammar_cache)
    known_tails: LRUCache[int, str] = field(default_factory=lambda: LRUCache(_KNOWN_TAILS))


def agree_on_model(
    engine: GetModelResponse, tokenizers: Sequence[TokenizerInfo], format: DetectFormatResponse
) -> ServedModel:
    """Pick the tokenizer of the engine's model, and refuse services that loaded different ones.

    A parser that was started with no model has no fingerprints, and fits any.
    """
    vocabulary = engine.vocabulary_fingerprint
    fitting = [info for info in tokenizers if info.vocabulary_fingerprint == vocabulary]
    if not fitting:
        loaded = ", ".join(info.name for info in tokenizers)
        raise mismatch(f"inference runs {engine.name}, but the tokenizer loaded {loaded}")
    tokenizer = next((info for info in fitting if info.name == engine.name), fitting[0])
    if format.vocabulary_fingerprint not in ("", vocabulary):
        raise mismatch(f"inference runs {engine.name}, but the parser has another vocabulary")
    if format.template_fingerprint not in ("", tokenizer.template_fingerprint):
        raise mismatch("the tokenizer and the parser loaded different chat templates")
    return ServedModel(engine, tokenizer, format)


def mismatch(detail: str) -> SetupError:
    return SetupError(
        f"The services disagree on the model: {detail}. "
        "Start them all with the same model, revision and chat template.",
        reason="MODEL_MISMATCH",
    )
