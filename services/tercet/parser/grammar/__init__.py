"""Builds the grammar of a reply from the description that the parser reads it by.

`reply` lays out reasoning, answer and calls, `prose` writes the free text, `calls` the markup
around each call, and `arguments` what is inside it.
"""

from tercet.parser.grammar.build import ReplyGrammar, build_grammar
from tercet.parser.grammar.request import GrammarRequest, Mode, Tool

__all__ = ["GrammarRequest", "Mode", "ReplyGrammar", "Tool", "build_grammar"]
