"""The request fields that every generating endpoint shares: sampling, stops and constraints."""

import re
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from tercet.errors import InvalidInputError
from tercet.gateway.http.body import Body, Count, Part, TokenIds, as_list, at_most, to_json_text
from tercet.gateway.http.respond import Json
from tercet.limits import MAX_LOGIT_BIASES
from tercet.v1.chat_pb2 import GenerationOptions
from tercet.v1.common_pb2 import Choices, Constraint, Sampling

Schema = Json | bool | str
Strings = Annotated[list[str], Field(fail_fast=True)]
_GBNF_RULE = re.compile(r"^[ \t]*[\w-]+[ \t]*::=", re.MULTILINE)


def spelled(*names: str, default: object = None, description: str | None = None) -> Any:
    """A field that other servers know by other names."""
    return Field(default, validation_alias=AliasChoices(*names), description=description)


class NamedSchema(Part):
    name: str | None = None
    json_schema: Schema | None = Field(default=None, alias="schema")


class ResponseFormat(NamedSchema):
    """Chat nests the schema under `json_schema`; Responses and llama.cpp put it beside `type`."""

    type: Literal["text", "json_object", "json_schema"]
    nested: NamedSchema | None = Field(default=None, alias="json_schema")

    def constraint(self, field: str) -> Constraint | None:
        schema = (self.nested or self).json_schema
        if self.type == "text":
            return None
        if schema is not None:
            return _schema_constraint(schema)
        if self.type == "json_schema":
            raise InvalidInputError(f"`{field}` of type json_schema needs a `schema`.", field=field)
        return Constraint(json_object=True)


class ConstraintFields(Body):
    """The ways to ask for a constraint, at the top level or inside vLLM's `structured_outputs`."""

    json_schema: Schema | None = spelled("json_schema", "guided_json", "json")
    json_object: bool = False
    regex: str | None = spelled("regex", "guided_regex")
    choice: Strings | None = spelled("choice", "guided_choice")
    grammar: str | None = spelled(
        "grammar", "guided_grammar", "ebnf", description="GBNF if it has a `::=` rule, else Lark."
    )

    def constraints(self) -> dict[str, Constraint | None]:
        given: dict[str, Constraint | None] = {}
        if self.json_schema is not None:
            given["json_schema"] = _schema_constraint(self.json_schema)
        if self.json_object:
            given["json_object"] = Constraint(json_object=True)
        if self.regex is not None:
            given["regex"] = Constraint(regex=self.regex)
        if self.choice is not None:
            given["choice"] = Constraint(choices=Choices(values=self.choice))
        if self.grammar:
            is_gbnf = _GBNF_RULE.search(self.grammar)
            given["grammar"] = (
                Constraint(gbnf=self.grammar) if is_gbnf else Constraint(lark=self.grammar)
            )
        return given


class GenerationBody(ConstraintFields):
    model: str = ""
    stream: bool = False
    max_tokens: Count | None = spelled(
        "max_completion_tokens", "max_output_tokens", "max_tokens", "n_predict"
    )
    temperature: float | None = None
    top_p: float | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    min_p: float | None = None
    repetition_penalty: float | None = spelled("repetition_penalty", "repeat_penalty")
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: Annotated[
        dict[Count, float], at_most(MAX_LOGIT_BIASES, "logit biases", "logit_bias")
    ] = Field({})
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    stop: Annotated[Strings, BeforeValidator(as_list, json_schema_input_type=str | list[str])] = (
        Field([])
    )
    stop_token_ids: TokenIds = Field([])
    ignore_eos: bool = False
    cache_salt: str = ""
    response_format: ResponseFormat | None = None
    structured_outputs: ConstraintFields | None = None

    def constraints(self) -> dict[str, Constraint | None]:
        given = super().constraints()
        if self.response_format:
            given["response_format"] = self.response_format.constraint("response_format")
        if self.structured_outputs:
            for name, constraint in self.structured_outputs.constraints().items():
                given[f"structured_outputs.{name}"] = constraint
        return given

    def options(self) -> GenerationOptions:
        constraints = {name: value for name, value in self.constraints().items() if value}
        if len(constraints) > 1:
            first, second, *_ = constraints
            raise InvalidInputError(
                f"Give one constraint, not both `{first}` and `{second}`.", field=second
            )
        return GenerationOptions(
            max_tokens=self.max_tokens,
            sampling=Sampling(
                temperature=self.temperature,
                top_k=0 if self.top_k == -1 else self.top_k,
                top_p=self.top_p,
                min_p=self.min_p,
                repetition_penalty=self.repetition_penalty,
                presence_penalty=self.presence_penalty,
                frequency_penalty=self.frequency_penalty,
                logit_bias=self.logit_bias,
                seed=self.seed,
            ),
            constraint=next(iter(constraints.values()), None),
            stop_strings=[stop for stop in self.stop if stop],
            stop_ids=self.stop_token_ids,
            cache_salt=self.cache_salt,
            ignore_eos=self.ignore_eos,
        )


class StreamOptions(Part):
    include_usage: bool = False


class ChoicesBody(GenerationBody):
    """What chat completions and completions share."""

    n: Annotated[int, Field(ge=1)] = 1
    stream_options: StreamOptions = Field(default_factory=StreamOptions)
    return_token_ids: bool = Field(False, description="Report prompt and output token ids.")

    def options(self) -> GenerationOptions:
        options = super().options()
        options.include_tokens = self.return_token_ids
        return options


def _schema_constraint(schema: Schema) -> Constraint:
    return Constraint(schema_json=schema if isinstance(schema, str) else to_json_text(schema))
