"""The limits that llguidance keeps for Tercet, and its failures as Tercet's errors."""

import re

from llguidance import LLParserLimits

from tercet.errors import InvalidInputError

MAX_GRAMMAR_SYMBOLS = 500_000
MAX_LEXER_STATES = 250_000
MAX_COMPILE_FUEL = 1_500_000
MAX_STEP_FUEL = 1_000_000
MAX_STEP_ITEMS = 100_000
MAX_ROW_ITEMS = 4_000
_MAX_JSON_SUBSCHEMAS = 50_000  # Fixed in llguidance.

LIMITS = LLParserLimits(
    max_grammar_size=MAX_GRAMMAR_SYMBOLS,
    max_lexer_states=MAX_LEXER_STATES,
    initial_lexer_fuel=MAX_COMPILE_FUEL,
    step_lexer_fuel=MAX_STEP_FUEL,
    step_max_items=MAX_STEP_ITEMS,
    max_items_in_row=MAX_ROW_ITEMS,
    verbose_errors=False,  # They would quote the output.
)

# How llguidance reports each limit. It mostly stops counting there, and so gives no value.
_REPORTS = [
    (r"Current row has (\d+) items", "parser items at one position", MAX_ROW_ITEMS),
    (r"Too many items \(limit", "parser items for one token", MAX_STEP_ITEMS),
    (r"too many states: ", "lexer states", MAX_LEXER_STATES),
    (r"too many expressions constructed", "units of lexer work for one token", MAX_STEP_FUEL),
    (r"\(grammar\) too big|fuel exhausted when", "units of work to compile", MAX_COMPILE_FUEL),
    (r"\(number of symbols\) too big", "symbols", MAX_GRAMMAR_SYMBOLS),
    (r"JSON schema: schema too large", "subschemas in a %json block", _MAX_JSON_SUBSCHEMAS),
]
_LONGEST_CAUSE = 400


def explain(message: str) -> InvalidInputError:
    """Turn llguidance's message into an error, without the listing that follows its cause."""
    lines = [line.strip() for line in message.splitlines()]
    lines = lines[:1] if message.startswith("panic") else lines
    cause = " ".join(line for line in lines if not re.match(r"\d* ?\||\^|<", line)).strip()
    for report, what, limit in _REPORTS:
        if found := re.search(report, cause):
            value = int(found[1]) if found.lastindex else limit + 1
            return InvalidInputError(
                f"The grammar costs too much: it takes at least {value:,} {what}, "
                f"and the limit is {limit:,}.",
                reason="LIMIT_EXCEEDED",
                limit=limit,
                value=value,
            )
    cause = "no output can go on from here." if cause.startswith("NoExtension") else cause
    if len(cause) > _LONGEST_CAUSE:
        cause = f"{cause[: _LONGEST_CAUSE // 2]} … {cause[-_LONGEST_CAUSE // 2 :]}"
    return InvalidInputError(f"The grammar cannot be used: {cause}", reason="INVALID_GRAMMAR")
