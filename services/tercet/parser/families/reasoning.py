"""Formats that describe reasoning alone."""

from tercet.parser.description import Format, Region
from tercet.parser.families.parts import THINK_TAGS, pair

THINK = Format("think", reasoning=THINK_TAGS)

FORMATS = (
    THINK,
    Format(
        "apriel",
        reasoning=pair("Here are my reasoning steps:\n", "[BEGIN FINAL RESPONSE]"),
        breaks=("[END FINAL RESPONSE]",),
    ),
    Format(
        "granite_reasoning",
        reasoning=Region(
            ("Here is my thought process:", "Here's my thought process:"),
            ("Here is my response:", "Here's my response:"),
        ),
    ),
)
