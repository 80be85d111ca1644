"""The grammar for a request, from a cache where possible."""

from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from threading import Condition

from cachetools import LRUCache, cached

from tercet.constraints.kinds import Lark
from tercet.constraints.lowering import check_size
from tercet.model.vocabulary import Vocabulary
from tercet.parser.description import Format
from tercet.parser.grammar.markup import Markup
from tercet.parser.grammar.reply import ReplyWriter
from tercet.parser.grammar.request import GrammarRequest
from tercet.parser.opening import Opening, read_opening
from tercet.parser.tools import check_names

CACHE_CHARACTERS = 8 << 20


@dataclass(frozen=True)
class ReplyGrammar:
    """The constraint for a reply, if it needs one, and what it leaves out of tools' schemas."""

    constraint: Lark | None
    unenforced: tuple[str, ...] = ()


def build_grammar(
    request: GrammarRequest, format: Format, vocabulary: Vocabulary | None
) -> ReplyGrammar:
    """Build the grammar under which a model can only write valid calls and answers.

    With no vocabulary, every marker is spelled as text.

    Raises:
        InvalidInputError: A tool or grammar is malformed, cannot be enforced or is over a limit.
    """
    check_names([tool.name for tool in request.tools], format)
    has_calls = request.tools and (format.calls or request.must_call)
    has_budget = format.reasoning and request.max_reasoning_tokens is not None
    if not (has_calls or has_budget or request.answer):
        return ReplyGrammar(None)
    opening = read_opening(format, request.prompt_tail)
    return _build(replace(request, prompt_tail=""), format, opening, vocabulary)[0]


@cached(LRUCache(CACHE_CHARACTERS, lambda entry: entry[1]), condition=Condition())
def _build(
    request: GrammarRequest, format: Format, opening: Opening, vocabulary: Vocabulary | None
) -> tuple[ReplyGrammar, int]:
    """The grammar, and the characters that it and its request take."""
    writer = ReplyWriter(request, format, *_markers(format, vocabulary))
    lark = writer.lark(opening)
    check_size("the reply's grammar", len(lark))
    return ReplyGrammar(Lark(lark), writer.unenforced), len(lark) + len(repr(request))


@lru_cache(maxsize=64)
def _markers(format: Format, vocabulary: Vocabulary | None) -> tuple[Markup, list[int]]:
    """The marker tokens that the format uses, and the ids of those that are free to be text."""
    if vocabulary is None:
        return Markup(()), []
    patterns = "\0".join(_texts(astuple(replace(format, turn_start=""))))
    used, spare = [], []
    for text, token in vocabulary.markers.items():
        if text in patterns:
            used.append((text, token))
        elif token not in vocabulary.special_ids and token not in vocabulary.eos_ids:
            spare.append(token)
    return Markup(tuple(used)), spare


def _texts(value: object) -> list[str]:
    if isinstance(value, tuple):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []
