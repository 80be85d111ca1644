"""Pieces that several families share."""

from tercet.parser.description import JSON_TYPES, Body, CallSyntax, Cue, Literal, Region, Tagged


def pair(opener: str, closer: str, *, optional: bool = False) -> Region:
    return Region((opener,), (closer,), optional)


THINK_TAGS = pair("<think>", "</think>")


def listed(body: Body, opener: str = "", closer: str = "", cue: Cue = Cue.MARKER) -> CallSyntax:
    """A bracketed list of calls."""
    name = "{name}" if isinstance(body, Literal) else ""
    return CallSyntax(body, opener, name, separator=", ", close=closer, listed=True, cue=cue)


def invoke_tags(section: str, prefix: str = "", *, typed: bool = False) -> CallSyntax:
    """`invoke` elements that hold `parameter` elements, each named by an attribute."""
    attribute = ' string="{type}"' if typed else ""
    return CallSyntax(
        Tagged(
            f'<{prefix}parameter name="{{key}}"{attribute}>',
            f"</{prefix}parameter>\n",
            tuple((kind, str(kind == "string").lower()) for kind in JSON_TYPES if typed),
        ),
        open=f"<{section}>\n",
        call_open=f'<{prefix}invoke name="{{name}}">\n',
        call_close=f"</{prefix}invoke>\n",
        close=f"</{section}>",
    )
