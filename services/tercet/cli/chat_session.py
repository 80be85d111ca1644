"""A conversation with the gateway, and the prompt that drives it in a terminal."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import grpc
import typer
from platformdirs import user_state_path

from tercet.cli.chat_display import show
from tercet.cli.streams import printable
from tercet.client import ChatOptions, Client, Reply, ServiceError
from tercet.v1.common_pb2 import ROLE_SYSTEM, ROLE_TOOL, ROLE_USER, Message, Tool

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

_HELP = "Alt-Enter adds a line. Ctrl-C stops a reply. /clear starts over. /exit or Ctrl-D quits."


@dataclass
class Session:
    """The turns so far, and what goes with each request."""

    client: Client
    system: str | None
    tools: Sequence[Tool]
    schema: dict[str, Any] | None
    options: ChatOptions
    history: list[Message] = field(default_factory=list)

    def ask(self, text: str) -> Reply[Any]:
        return self._answer([Message(role=ROLE_USER, content=text)])

    def converse(self) -> None:
        """Take turns with the person at the terminal until they leave."""
        editor = _line_editor()
        typer.secho(_HELP, dim=True)
        with suppress(EOFError):
            while True:
                with suppress(KeyboardInterrupt):
                    self._obey(editor.prompt([("bold fg:ansigreen", "\n› ")]).strip(), editor)

    def explain(self, error: ServiceError) -> str:
        if error.code == grpc.StatusCode.UNAVAILABLE and not error.reason:
            return (
                f"No gateway answers at {self.client.address}. Start one with `tercet serve`, "
                f"or give --gateway-address. ({error})"
            )
        return str(error)

    def _obey(self, text: str, editor: "PromptSession[str]") -> None:
        match text.lower():
            case "":
                pass
            case "/exit" | "/quit" | "/bye":
                raise EOFError
            case "/help" | "/?":
                typer.secho(_HELP, dim=True)
            case "/clear":
                self.history.clear()
                typer.secho("The conversation is forgotten.", dim=True)
            case _:
                self._exchange(text, editor)

    def _exchange(self, text: str, editor: "PromptSession[str]") -> None:
        """Answer one message, asking for each call's result. A failed exchange leaves no turns."""
        before = self.history.copy()
        try:
            reply = self.ask(text)
            while reply.tool_calls:
                results = []
                for call in reply.tool_calls:
                    result = editor.prompt([("fg:ansicyan", f"← {call.name} returns: ")])
                    results.append(Message(role=ROLE_TOOL, tool_call_id=call.id, content=result))
                reply = self._answer(results)
        except KeyboardInterrupt:
            self.history = before
            typer.secho("Stopped. That exchange is forgotten.", dim=True)
        except ServiceError as error:
            self.history = before
            typer.secho(printable(self.explain(error)), fg="red", err=True)

    def _answer(self, turns: list[Message]) -> Reply[Any]:
        opening = [Message(role=ROLE_SYSTEM, content=self.system)] if self.system else []
        messages = [*opening, *self.history, *turns]
        reply = show(
            self.client.stream(messages, tools=self.tools, schema=self.schema, **self.options)
        )
        self.history += [*turns, reply.message]
        return reply


def _line_editor() -> "PromptSession[str]":
    # Imported here because a pipe has no use for it, and it takes a tenth of a second.
    from prompt_toolkit import PromptSession
    from prompt_toolkit.history import FileHistory
    from prompt_toolkit.key_binding import KeyBindings

    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    history = user_state_path("tercet", ensure_exists=True) / "chat-history"
    history.touch(mode=0o600)
    return PromptSession(history=FileHistory(history), key_bindings=keys)
