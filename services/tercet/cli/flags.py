"""Turns a command's function into a command line.

A parameter whose type is a dataclass stands for that class's fields, so a group of flags is
declared once. Every flag can also be set by its TERCET_ variable.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, get_type_hints

import typer
from typer.core import TyperCommand, TyperOption

Command = Callable[..., None]


def parameters_of(command: Command) -> dict[str, inspect.Parameter]:
    """A command's arguments and flags by name, with each group spread out."""
    hints = get_type_hints(command, include_extras=True)
    parameters = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(hints[name]):
            parameters |= {field.name: field for field in _fields_of(hints[name])}
        else:
            parameters[name] = parameter.replace(
                kind=parameter.KEYWORD_ONLY, annotation=hints[name]
            )
    return parameters


def declare(function: Command, parameters: Iterable[inspect.Parameter]) -> None:
    """Make these the parameters that typer sees on a function that takes `**values`."""
    signature = inspect.Signature(list(parameters))
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}


def build(name: str, command: Command) -> TyperCommand:
    """The command line of a function."""
    hints = get_type_hints(command)
    groups = {key: hint for key, hint in hints.items() if dataclasses.is_dataclass(hint)}

    @wraps(command)
    def gather_groups(**values: Any) -> None:
        for key, group in groups.items():
            values[key] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})  # type: ignore[operator]
        command(**values)

    declare(gather_groups, parameters_of(command).values())
    app = typer.Typer(add_completion=False)
    app.command(name)(gather_groups)
    built = typer.main.get_command(app)
    assert isinstance(built, TyperCommand)
    for option in built.params:
        if isinstance(option, TyperOption) and not option.envvar:
            option.envvar = "TERCET_" + max(option.opts, key=len)[2:].replace("-", "_").upper()
    return built


def _fields_of(group: Any) -> Iterable[inspect.Parameter]:
    hints = get_type_hints(group, include_extras=True)
    for field in dataclasses.fields(group):
        default = inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default
        yield inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=default,
            annotation=hints[field.name],
        )
