"""What the scripted engine is to write, in a form that can travel inside a prompt."""

import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal, Self

_IN_PROMPT = re.compile(rb"script:([0-9a-f]+);")


@dataclass(frozen=True)
class Script:
    """One reply.

    Attributes:
        pieces: Texts, in which marker text is its control token, or token ids. Each is encoded
            on its own and, unless the reply is paced, sent as one message.
        repeat: How many times the pieces are written.
        tokens_per_second: Paces the reply like a real engine, which sends its first token at
            once, and then the gathered tokens of all its streams every `gather_seconds`.
        prefill_seconds: How long the first token takes.
        start_at: When the first token is due instead, as `time.time()`.
        then: What follows the pieces: an end token, silence until the call is cancelled, an
            internal error, an OK status with no finish, or a refusal as from a full queue.
        report: In place of the pieces, write JSON about the call: its `request` but for the
            prompt, its `metadata`, and how many other calls are `open`.
    """

    pieces: Sequence[str | int] = ()
    repeat: int = 1
    tokens_per_second: float | None = None
    gather_seconds: float = 0.05
    prefill_seconds: float = 0
    start_at: float | None = None
    then: Literal["stop", "wait", "fail", "vanish", "overload"] = "stop"
    report: bool = False

    def as_prompt(self) -> str:
        """Text to put in a prompt or a message. No template or tokenizer changes it."""
        changed = {key: value for key, value in asdict(self).items() if value != _DEFAULTS[key]}
        return f"script:{zlib.compress(json.dumps(changed).encode()).hex()};"

    @classmethod
    def find(cls, prompt: bytes) -> Self | None:
        """The last script in a prompt, so that each turn of a conversation can bring its own."""
        scripts = _IN_PROMPT.findall(prompt)
        if not scripts:
            return None
        return cls(**json.loads(zlib.decompress(bytes.fromhex(scripts[-1].decode()))))


_DEFAULTS = asdict(Script())
