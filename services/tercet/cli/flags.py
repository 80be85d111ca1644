"""Turns a command's function into a command line, and values back into arguments.

A parameter whose type is a dataclass stands for that class's fields, so a group of flags is
declared once. Every flag can also be set by its TERCET_ variable.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar, get_args, get_type_hints

import typer
from typer.core import TyperCommand, TyperOption
from typer.models import OptionInfo

Command = Callable[..., None]
Group = TypeVar("Group")

_EPILOG = """Every flag has a variable: --some-flag is TERCET_SOME_FLAG.

Exit codes: 0 success, 1 failure, 2 wrong usage, 130 Ctrl-C."""


def build(name: str, command: Command) -> TyperCommand:
    """The command line of a function."""
    hints = get_type_hints(command)
    groups = {key: hints[key] for key in hints if is_dataclass(hints[key])}

    @wraps(command)
    def gather_groups(**values: Any) -> None:
        made = {key: make_group(group, values) for key, group in groups.items()}
        command(**{key: made.get(key, values.get(key)) for key in signature(command).parameters})

    _declare(gather_groups, parameters_of(command).values())
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    summary = (command.__doc__ or "").partition("\n")[0]
    app.command(name, short_help=summary, epilog=_EPILOG)(gather_groups)
    built = typer.main.get_command(app)
    assert isinstance(built, TyperCommand)
    for option in _options_of(built):
        option.envvar = option.envvar or f"TERCET_{_flag(option)[2:].replace('-', '_').upper()}"
        option.show_envvar = False
    return built


def parameters_of(command: Command) -> dict[str, Parameter]:
    """A command's arguments and flags by name, with each group spread out."""
    hints = get_type_hints(command, include_extras=True)
    parameters: dict[str, Parameter] = {}
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(hints[name]):
            parameters |= {field.name: field for field in _fields_of(hints[name])}
        elif parameter.kind != Parameter.VAR_KEYWORD:
            parameters[name] = parameter.replace(
                kind=Parameter.KEYWORD_ONLY, annotation=hints[name]
            )
    return parameters


def is_option(parameter: Parameter) -> bool:
    """Whether this is a flag and not a positional argument."""
    return any(isinstance(extra, OptionInfo) for extra in get_args(parameter.annotation))


def also_takes(extra: Mapping[str, Parameter]) -> Callable[[Command], Command]:
    """Give a command further flags, which it receives in its `**values`."""

    def decorate(command: Command) -> Command:
        own = parameters_of(command)
        _declare(command, [*own.values(), *(p for name, p in extra.items() if name not in own)])
        return command

    return decorate


def make_group(group: type[Group], values: Mapping[str, Any]) -> Group:
    """Fill a dataclass with those of the values that are its fields."""
    return group(**{name: values[name] for name in get_type_hints(group) if name in values})


def was_typed(context: typer.Context, name: str) -> bool:
    """Whether a flag came from the command line, and not from a variable or its default."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def to_arguments(command: Command, values: Mapping[str, Any]) -> list[str]:
    """The arguments that give a command those of the values for which it has flags."""
    arguments = []
    for option in _options_of(build("", command)):
        value = values.get(option.name or "")
        if isinstance(value, bool):
            arguments += [_flag(option)] if value else option.secondary_opts[:1]
        elif value is not None:
            for item in value if option.multiple else [value]:
                arguments += [_flag(option), str(item)]
    return arguments


def _fields_of(group: Any) -> Iterable[Parameter]:
    hints = get_type_hints(group, include_extras=True)
    for field in fields(group):
        default = Parameter.empty if field.default is MISSING else field.default
        yield Parameter(
            field.name, Parameter.KEYWORD_ONLY, default=default, annotation=hints[field.name]
        )


def _declare(function: Command, parameters: Iterable[Parameter]) -> None:
    """Make these the parameters that typer sees on a function that takes `**values`."""
    declared = Signature(list(parameters))
    function.__signature__ = declared  # type: ignore[attr-defined]
    function.__annotations__ = {name: p.annotation for name, p in declared.parameters.items()}


def _options_of(command: TyperCommand) -> list[TyperOption]:
    return [parameter for parameter in command.params if isinstance(parameter, TyperOption)]


def _flag(option: TyperOption) -> str:
    return max(option.opts, key=len)
