"""llguidance, under Tercet's limits and with its failures as Tercet's errors."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from tercet.errors import InvalidInputError, check_limit

MAX_GRAMMAR_LEVELS = 60_000
MAX_GRAMMAR_SYMBOLS = 500_000
MAX_LEXER_STATES = 250_000
MAX_COMPILE_FUEL = 1_500_000
MAX_STEP_FUEL = 1_000_000
MAX_STEP_ITEMS = 100_000
MAX_ROW_ITEMS = 4_000

_LIMITS = LLParserLimits(
    max_grammar_size=MAX_GRAMMAR_SYMBOLS,
    max_lexer_states=MAX_LEXER_STATES,
    initial_lexer_fuel=MAX_COMPILE_FUEL,
    step_lexer_fuel=MAX_STEP_FUEL,
    step_max_items=MAX_STEP_ITEMS,
    max_items_in_row=MAX_ROW_ITEMS,
    verbose_errors=False,  # They would quote the output.
)
_OVER_A_LIMIT = re.compile(r"too (big|large|many|complex|expensive)|fuel|max is|limit", re.I)
_LONGEST_CAUSE = 400
_DEEPEST_LINE = 30  # llguidance refuses a definition that nests further.
_STACK_BYTES_FOR_A_LEVEL = 8 << 10
_SPARE_STACK_BYTES = 2 << 20
_LARGEST_STACK_BYTES = 512 << 20  # Address space: only the pages in use take memory.
_setting_stack_size = threading.Lock()


def start(tokenizer: LLTokenizer, lark: str) -> LLMatcher:
    """Compile `lark`, or raise `InvalidInputError`."""
    levels = sum(
        1 + min(line.count("(") + line.count("["), _DEEPEST_LINE) for line in lark.split("\n")
    )
    check_limit("definitions and groups in the grammar", levels, MAX_GRAMMAR_LEVELS)
    # A schema recurses for each of its keys and references.
    levels += lark.count(":") if "%json" in lark else 0
    grammar = LLMatcher.grammar_from_lark(lark)
    build = partial(LLMatcher, tokenizer, grammar, log_level=0, limits=_LIMITS)
    stack_bytes = min(levels * _STACK_BYTES_FOR_A_LEVEL, _LARGEST_STACK_BYTES)
    matcher = build() if stack_bytes <= _SPARE_STACK_BYTES else _on_own_stack(build, stack_bytes)
    if matcher.is_error():
        raise explain(matcher.get_error())
    return matcher


def start_on_bytes(lark: str) -> LLMatcher:
    """Compile `lark` for a vocabulary in which each byte is its own token."""
    return start(_byte_tokenizer(), lark)


def explain(message: str) -> InvalidInputError:
    """Turn llguidance's message into an error, without the listing that follows its cause."""
    lines = [line.strip() for line in message.splitlines()]
    lines = lines[:1] if message.startswith("panic") else lines
    cause = " ".join(line for line in lines if not re.match(r"\d* ?\||\^|<", line)).strip()
    cause = "no output can go on from here." if cause.startswith("NoExtension") else cause
    if len(cause) > _LONGEST_CAUSE:
        cause = f"{cause[: _LONGEST_CAUSE // 2]} … {cause[-_LONGEST_CAUSE // 2 :]}"
    if _OVER_A_LIMIT.search(cause):
        return InvalidInputError(f"The grammar costs too much: {cause}", reason="LIMIT_EXCEEDED")
    return InvalidInputError(f"The grammar cannot be used: {cause}", reason="INVALID_GRAMMAR")


def _on_own_stack(build: Callable[[], LLMatcher], stack_bytes: int) -> LLMatcher:
    """The compiler recurses along chains of rules, and an overflow would end the process."""
    with ThreadPoolExecutor(1) as pool:
        with _setting_stack_size:
            usual = threading.stack_size(stack_bytes >> 20 << 20)
            try:
                result = pool.submit(build)
            finally:
                threading.stack_size(usual)
        return result.result()


@cache
def _byte_tokenizer() -> LLTokenizer:
    return LLTokenizer("byte", slices=[])
