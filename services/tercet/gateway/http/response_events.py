"""Turns a reply's updates into the events of the Responses API."""

import time
from dataclasses import dataclass, field
from itertools import count
from secrets import token_hex

from tercet.gateway.http.respond import Json
from tercet.gateway.reply import Update, visible_text
from tercet.v1 import common_pb2 as pb
from tercet.v1.chat_pb2 import Finish

# What each kind of item begins its id with, and what its events call its text.
_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}
_TEXT_NAMES = {
    "message": "output_text",
    "reasoning": "reasoning_text",
    "function_call": "function_call_arguments",
}


@dataclass
class _Item:
    """The output item that is being written."""

    kind: str
    index: int
    id: str
    call: pb.CallStart | None
    fragments: list[str] = field(default_factory=list)

    @property
    def address(self) -> Json:
        address: Json = {"item_id": self.id, "output_index": self.index}
        return address if self.call else {**address, "content_index": 0}

    def part(self, text: str) -> Json:
        part: Json = {"type": _TEXT_NAMES[self.kind], "text": text}
        return {**part, "annotations": []} if self.kind == "message" else part

    def describe(self, status: str, text: str = "") -> Json:
        item: Json = {"id": self.id, "type": self.kind, "status": status}
        if self.call:
            return {**item, "call_id": self.call.id, "name": self.call.name, "arguments": text}
        item["content"] = [] if status == "in_progress" else [self.part(text)]
        return {**item, "role": "assistant"} if self.kind == "message" else {**item, "summary": []}


class ResponseWriter:
    """Writes one response as events, the last of which holds the whole of it."""

    def __init__(self, head: Json) -> None:
        self._head = head
        self._output: list[Json] = []
        self._item: _Item | None = None
        self._item_indexes = count()
        self._sequence_numbers = count()
        self._events: list[Json] = []
        self._emit("response.created", response=self._response("in_progress"))
        self._emit("response.in_progress", response=self._response("in_progress"))

    def advance(self, update: Update) -> list[Json]:
        for event in update.events:
            match event.WhichOneof("kind"):
                case "reasoning":
                    self._write("reasoning", event.reasoning)
                case "call_start":
                    self._open("function_call", event.call_start)
                case "call_arguments":
                    self._write("function_call", event.call_arguments.fragment)
                case "call_end":
                    self._write("function_call", event.call_end.fragment)
                    self._close("completed")
                case _:
                    self._write("message", visible_text(event))
        if update.finish:
            self._finish(update.finish)
        return self._take()

    def fail(self, error: Json) -> list[Json]:
        """End with `response.failed`, and with the error event on which clients raise."""
        failure = {"code": "server_error", "message": error["message"]}
        self._emit("response.failed", response=self._response("failed", error=failure))
        self._emit("error", code=error["code"], message=error["message"], param=None, error=error)
        return self._take()

    def _open(self, kind: str, call: pb.CallStart | None = None) -> _Item:
        # A call that is still open here never got its end.
        self._close("incomplete" if self._item and self._item.call else "completed")
        item_id = f"{_ID_PREFIXES[kind]}_{token_hex(12)}"
        item = self._item = _Item(kind, next(self._item_indexes), item_id, call)
        added = item.describe("in_progress")
        self._emit("response.output_item.added", output_index=item.index, item=added)
        if not call:
            self._emit("response.content_part.added", **item.address, part=item.part(""))
        return item

    def _write(self, kind: str, text: str) -> None:
        item = self._item if self._item and self._item.kind == kind else self._open(kind)
        item.fragments.append(text)
        self._emit_text(item, "delta", delta=text)

    def _close(self, status: str) -> None:
        item, self._item = self._item, None
        if not item:
            return
        text = "".join(item.fragments)
        runnable = status == "completed"
        if not item.call:
            self._emit_text(item, "done", text=text)
            self._emit("response.content_part.done", **item.address, part=item.part(text))
        elif runnable:
            self._emit_text(item, "done", arguments=text, name=item.call.name)
        done = item.describe(status, text)
        self._emit("response.output_item.done", output_index=item.index, item=done)
        # Agents run every call in a response's output, whatever its status.
        if runnable or not item.call:
            self._output.append(done)

    def _finish(self, finish: Finish) -> None:
        cut_off = finish.reason == pb.FINISH_REASON_LENGTH
        status = "incomplete" if cut_off else "completed"
        self._close(status)
        usage = finish.usage
        response = self._response(
            status,
            completed_at=None if cut_off else int(time.time()),
            incomplete_details={"reason": "max_output_tokens"} if cut_off else None,
            usage={
                "input_tokens": usage.prompt_token_count,
                "input_tokens_details": {
                    "cached_tokens": usage.cached_token_count,
                    "cache_write_tokens": 0,
                },
                "output_tokens": usage.output_token_count,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_token_count},
                "total_tokens": usage.prompt_token_count + usage.output_token_count,
            },
        )
        if finish.unenforced:
            response["unenforced"] = list(finish.unenforced)
        self._emit(f"response.{status}", response=response)

    def _response(self, status: str, **fields: object) -> Json:
        unset = {"error": None, "incomplete_details": None, "usage": None}
        return {**self._head, "status": status, "output": list(self._output), **unset, **fields}

    def _emit_text(self, item: _Item, stage: str, **fields: object) -> None:
        if item.kind == "message":
            fields["logprobs"] = []
        self._emit(f"response.{_TEXT_NAMES[item.kind]}.{stage}", **item.address, **fields)

    def _emit(self, kind: str, **fields: object) -> None:
        number = next(self._sequence_numbers)
        self._events.append({"type": kind, "sequence_number": number, **fields})

    def _take(self) -> list[Json]:
        events, self._events = self._events, []
        return events
