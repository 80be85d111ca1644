"""Shows a streamed reply: styled in a terminal, plain in a pipe."""

import json
import re
import sys
from typing import Any

import typer

from tercet.cli.streams import printable
from tercet.client import ChatStream, Reply
from tercet.v1.common_pb2 import FINISH_REASON_LENGTH, Event


def show(stream: ChatStream[Any]) -> Reply[Any]:
    """Print the reply as it arrives. Whatever interrupts this also stops the model."""
    display = _Terminal() if sys.stdout.isatty() else _Pipe()
    with stream:
        try:
            for event in stream:
                display.show(event)
        finally:
            display.end_line()
        reply = stream.reply()
    display.finish(reply)
    for warning in _warnings(reply):
        typer.secho(printable(warning), fg="yellow", err=True)
    return reply


def is_complete(reply: Reply[Any]) -> bool:
    return reply.finish.reason != FINISH_REASON_LENGTH and not reply.invalid_calls


def _warnings(reply: Reply[Any]) -> list[str]:
    warnings = [f"Not enforced: {part}" for part in reply.finish.unenforced]
    warnings += [f"Not a usable call ({c.reason}): {c.raw_text}" for c in reply.invalid_calls]
    if reply.finish.reason == FINISH_REASON_LENGTH:
        warnings.append("The reply was cut off by --max-tokens or the context window.")
    return warnings


class _Pipe:
    """The answer byte for byte, then a line of JSON for each call."""

    def __init__(self) -> None:
        self._mid_line = False

    def show(self, event: Event) -> None:
        self._write(event.content)

    def end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def finish(self, reply: Reply[Any]) -> None:
        for call in reply.tool_calls:
            # JSON holds a raw line break only between its tokens, where a space does as well.
            arguments = re.sub(r"[\r\n]", " ", call.arguments_json)
            self._write(f'{{"name": {json.dumps(call.name)}, "arguments": {arguments}}}\n')

    def _write(self, text: str, **style: Any) -> None:
        if text:
            print(typer.style(text, **style) if style else text, end="", flush=True)
            self._mid_line = not text.endswith("\n")


class _Terminal(_Pipe):
    """Dimmed reasoning, the answer, and calls as they are written, each on its own lines."""

    def __init__(self) -> None:
        super().__init__()
        self._last_kind: str | None = None

    def show(self, event: Event) -> None:
        kind = event.WhichOneof("kind")
        if kind in ("reasoning", "content", "call_start") and kind != self._last_kind:
            self.end_line()
        self._last_kind = kind
        match kind:
            case "reasoning":
                self._write(printable(event.reasoning), dim=True)
            case "content":
                self._write(printable(event.content))
            case "call_start":
                self._write(f"→ {printable(event.call_start.name)} ", fg="cyan", bold=True)
            case "call_arguments" | "call_end":
                self._write(printable(getattr(event, kind).fragment), fg="cyan")

    def finish(self, reply: Reply[Any]) -> None:
        """The calls were shown as they came."""
