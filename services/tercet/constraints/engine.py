"""Compiles Lark with llguidance, so that no grammar can hold a thread or end the process."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from llguidance import LLMatcher, LLTokenizer

from tercet.constraints import trial
from tercet.constraints.cost import may_be_slow
from tercet.constraints.limits import LIMITS, explain
from tercet.errors import check_limit

MAX_GRAMMAR_LEVELS = 60_000

_DEEPEST_LINE = 30  # llguidance refuses a definition that nests further.
_STACK_BYTES_FOR_A_LEVEL = 8 << 10
_SPARE_STACK_BYTES = 2 << 20
_LARGEST_STACK_BYTES = 512 << 20  # Address space: only the pages in use take memory.
_setting_stack_size = threading.Lock()


def start(tokenizer: LLTokenizer, lark: str) -> LLMatcher:
    """Compile `lark`, or raise `InvalidInputError`."""
    if may_be_slow(lark):  # Starting a process takes longer than most grammars do.
        trial.check_in_child(__name__, lark)
    return _compile(tokenizer, lark)


def start_on_bytes(lark: str) -> LLMatcher:
    """Compile `lark` for a vocabulary in which each byte is its own token."""
    return start(_byte_tokenizer(), lark)


def _compile(tokenizer: LLTokenizer, lark: str) -> LLMatcher:
    levels = sum(
        1 + min(line.count("(") + line.count("["), _DEEPEST_LINE) for line in lark.split("\n")
    )
    check_limit("definitions and groups in the grammar", levels, MAX_GRAMMAR_LEVELS)
    # A schema recurses for each of its keys and references.
    levels += lark.count(":") if "%json" in lark else 0
    grammar = LLMatcher.grammar_from_lark(lark)
    build = partial(LLMatcher, tokenizer, grammar, log_level=0, limits=LIMITS)
    stack_bytes = min(levels * _STACK_BYTES_FOR_A_LEVEL, _LARGEST_STACK_BYTES)
    matcher = build() if stack_bytes <= _SPARE_STACK_BYTES else _on_own_stack(build, stack_bytes)
    if matcher.is_error():
        raise explain(matcher.get_error())
    return matcher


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


if __name__ == "__main__":
    trial.report_time(lambda lark: _compile(_byte_tokenizer(), lark).compute_bitmask())
