"""The request fields that Chat Completions and Responses share: text, tools and reasoning."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from tercet.errors import InvalidInputError
from tercet.gateway import limits
from tercet.gateway.http.body import Count, Part, at_most, to_json_text, without_nulls
from tercet.gateway.http.options import GenerationBody, spelled
from tercet.gateway.http.respond import Json
from tercet.gateway.served_model import ServedModel
from tercet.limits import MAX_TOOLS
from tercet.v1 import common_pb2 as pb
from tercet.v1.chat_pb2 import ChatRequest

ROLES = {
    "system": pb.ROLE_SYSTEM,
    "developer": pb.ROLE_DEVELOPER,
    "user": pb.ROLE_USER,
    "assistant": pb.ROLE_ASSISTANT,
    "tool": pb.ROLE_TOOL,
}
_MODES = {"auto": pb.TOOL_MODE_AUTO, "none": pb.TOOL_MODE_NONE, "required": pb.TOOL_MODE_REQUIRED}
_THINKING_SWITCHES = ("enable_thinking", "thinking")
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class TextPart(Part):
    type: Literal["text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal"]
    text: str = spelled("text", "refusal", default=...)


def _refuse_media(content: object) -> object:
    for part in content if isinstance(content, list) else ():
        kind = part.get("type") if isinstance(part, dict) else None
        if isinstance(kind, str) and any(
            media in kind for media in ("image", "audio", "video", "file")
        ):
            raise InvalidInputError(
                f"A content part of type `{kind[:40]}` is not supported; only text is.",
                reason="UNSUPPORTED_PARAMETER",
                field="content",
            )
    return content


Text = Annotated[
    Annotated[list[TextPart], Field(fail_fast=True)] | str,
    BeforeValidator(_refuse_media),
    at_most(limits.MAX_CONTENT_PARTS, "content parts", "content"),
]


def join_text(content: list[TextPart] | str) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content)


class Nestable(Part):
    """Chat Completions nests under the name of its type what Responses puts beside `type`."""

    nested_under: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _lift(cls, data: object) -> object:
        if isinstance(data, dict) and isinstance(inner := data.get(cls.nested_under), dict):
            return without_nulls({**inner, "type": data.get("type")})
        return data

    @classmethod
    def describe(cls, schema: Json) -> None:
        flat = {"properties": schema.pop("properties"), "required": schema.pop("required")}
        nested = {"properties": {cls.nested_under: flat}, "required": [cls.nested_under]}
        schema["anyOf"] = [nested, flat]


class NamedFunction(Nestable):
    nested_under = "function"
    type: Literal["function"] = "function"
    name: str


class Function(NamedFunction):
    description: str | None = None
    parameters: Json | None = None
    strict: bool = False

    def to_proto(self) -> pb.Tool:
        schema = "" if self.parameters is None else to_json_text(self.parameters)
        return pb.Tool(
            name=self.name, description=self.description, parameters_json=schema, strict=self.strict
        )


class AllowedTools(Nestable):
    nested_under = "allowed_tools"
    type: Literal["allowed_tools"] = "allowed_tools"
    mode: Literal["auto", "required"] = "auto"
    tools: Annotated[list[NamedFunction], at_most(MAX_TOOLS, "tools", "tool_choice")]


Tools = Annotated[list[Function], at_most(MAX_TOOLS, "tools", "tools")]


class Reasoning(Part):
    effort: Effort | None = None
    max_tokens: Count | None = None


class ConversationBody(GenerationBody):
    tools: Tools = Field([])
    tool_choice: Literal["auto", "none", "required"] | NamedFunction | AllowedTools = "auto"
    parallel_tool_calls: bool = True
    reasoning: Reasoning = Field(default_factory=Reasoning)
    reasoning_effort: Effort | None = None
    max_reasoning_tokens: Count | None = spelled(
        "max_reasoning_tokens", "thinking_token_budget", "thinking_budget_tokens"
    )
    chat_template_kwargs: Json = Field({}, description="Variables for the chat template.")
    continue_final_message: bool = False

    @abstractmethod
    def history(self) -> list[pb.Message]: ...

    def to_request(self, model: ServedModel) -> ChatRequest:
        budget = self.max_reasoning_tokens
        request = ChatRequest(
            model=self.model,
            messages=self.history(),
            options=self.options(),
            continue_last_message=self.continue_final_message,
            max_reasoning_tokens=self.reasoning.max_tokens if budget is None else budget,
        )
        self._offer_tools(request)
        self._set_template_options(request, model)
        return request

    def _offer_tools(self, request: ChatRequest) -> None:
        tools, choice = self.tools, self.tool_choice
        if isinstance(choice, NamedFunction):
            request.tool_choice.name = choice.name
        elif isinstance(choice, AllowedTools):
            allowed = {tool.name for tool in choice.tools}
            tools = [tool for tool in tools if tool.name in allowed]
            for name in allowed - {tool.name for tool in tools}:
                raise InvalidInputError(
                    f"`tool_choice` allows {name[:64]!r}, which is not in `tools`.",
                    field="tool_choice",
                )
            request.tool_choice.mode = _MODES[choice.mode]
        else:
            request.tool_choice.mode = _MODES[choice]
        request.tool_choice.parallel = self.parallel_tool_calls
        request.tools.extend(tool.to_proto() for tool in tools)

    def _set_template_options(self, request: ChatRequest, model: ServedModel) -> None:
        """Turn the reasoning effort into whichever variables this model's template reads."""
        options: Json = {}
        if effort := self.reasoning_effort or self.reasoning.effort:
            known = model.tokenizer.template_options
            options = {switch: effort != "none" for switch in _THINKING_SWITCHES if switch in known}
            if effort == "none" and not options and model.format.reasoning_format:
                request.max_reasoning_tokens = 0
            if effort != "none" and "reasoning_effort" in known:
                options["reasoning_effort"] = effort
        if options := options | self.chat_template_kwargs:
            request.template_options_json = to_json_text(options)
