"""A model's chat template, which renders byte for byte as it does in transformers."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateSyntaxError, meta, nodes

from tercet.errors import InvalidInputError, SetupError, TercetError
from tercet.model.sandbox import MAX_CAUSE_CHARACTERS, compile_template, run_template
from tercet.model.vocabulary import Vocabulary

BASE_SECONDS = 0.5
SECONDS_PER_ITEM = 0.001
"""A render may take the base time, and this much more for each message and tool."""

RESERVED_VARIABLES = frozenset({"messages", "tools", "add_generation_prompt"})

_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


class ChatTemplate:
    """A compiled template, safe to share between threads.

    Args:
        source: Its Jinja text.
        named_tokens: The text of "bos_token", "eos_token" and so on.
        source_without_tools: For the few models that have a second template for plain chat.

    Raises:
        SetupError: The source is not valid Jinja.
    """

    def __init__(
        self,
        source: str,
        named_tokens: Mapping[str, str] | None = None,
        source_without_tools: str | None = None,
    ) -> None:
        self.source = source
        self.named_tokens = dict(named_tokens or {})
        sources = list(dict.fromkeys([source, source_without_tools or source]))
        try:
            self.fingerprint = hashlib.sha256("\0".join(sources).encode()).hexdigest()[:32]
            self._templates, self._trees = zip(*map(compile_template, sources), strict=True)
        except TemplateSyntaxError as error:
            raise SetupError(
                f"The chat template is not valid Jinja: line {error.lineno}: {error.message}"
            ) from error
        except (RecursionError, SyntaxError) as error:
            raise SetupError("The chat template is nested too deeply to compile.") from error
        except ValueError as error:
            raise SetupError(f"The chat template cannot be compiled: {error}.") from error

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "ChatTemplate | None":
        """The operator's template, or the model's, or its family's. A base model may have none."""
        plain = vocabulary.chat_templates.get("default")
        source = vocabulary.chat_templates.get("tool_use", plain)
        return cls(source, vocabulary.named_tokens, plain) if source else None

    def render(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        add_generation_prompt: bool = True,
        options: Mapping[str, Any] | None = None,
    ) -> str:
        """Render plain JSON data in the shapes that transformers takes, adapting nothing.

        Raises:
            InvalidInputError: The template refused, failed, or passed a limit.
        """
        variables = {
            "documents": None,
            **self.named_tokens,
            **(options or {}),
            "messages": list(map(_with_reasoning_aliases, messages)),
            "tools": tools,
            "add_generation_prompt": add_generation_prompt,
        }
        limit_seconds = BASE_SECONDS + SECONDS_PER_ITEM * (len(messages) + len(tools or ()))
        try:
            return run_template(self._templates[0 if tools else -1], variables, limit_seconds)
        except TercetError:
            raise
        except Exception as error:  # A template can raise anything.
            raise InvalidInputError(
                "The chat template failed on this conversation: "
                f"{type(error).__name__}: {str(error)[:MAX_CAUSE_CHARACTERS]}",
                reason="TEMPLATE_FAILED",
            ) from error

    @cached_property
    def option_names(self) -> list[str]:
        """The variables that the template expects its caller to set."""
        undeclared = set().union(*map(meta.find_undeclared_variables, self._trees))
        assigned = {name.name for name in self._find(nodes.Name) if name.ctx != "load"}
        # Templates often give an option its default by assigning to it, after testing for it.
        checks = [*self._find(nodes.Test), *self._find(nodes.Filter)]
        tested = {
            check.node.name
            for check in checks
            if check.name in ("defined", "undefined", "default") and type(check.node) is nodes.Name
        }
        names = undeclared - (assigned - tested) - RESERVED_VARIABLES
        return sorted(name for name in names if not name.endswith("_token"))

    @cached_property
    def words(self) -> frozenset[str]:
        """The string constants and attribute names that the template's logic uses."""
        constants = {each.value for each in self._find(nodes.Const) if type(each.value) is str}
        return frozenset(constants | {each.attr for each in self._find(nodes.Getattr)})

    def first_arguments(self, name: str) -> set[str]:
        """The constants that the template passes first to a method or filter, such as "split"."""
        calls = [call for call in self._find(nodes.Call) if getattr(call.node, "attr", "") == name]
        calls += [each for each in self._find(nodes.Filter) if each.name == name]
        firsts = [getattr(call.args[0], "value", None) for call in calls if call.args]
        return {first for first in firsts if first and type(first) is str}

    def _find(self, kind: type[nodes.Node]) -> list[Any]:
        return [node for tree in self._trees for node in tree.find_all(kind)]


def _with_reasoning_aliases(message: Mapping[str, Any]) -> Mapping[str, Any]:
    for key in _REASONING_KEYS:
        if (reasoning := message.get(key)) is not None:
            return {"thinking": reasoning, **message, "reasoning_content": reasoning}
    return message
