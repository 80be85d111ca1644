"""The variables that a service reads."""

from importlib import import_module

from tercet.cli import flags


def variables_of(service):
    command = flags.build(service, import_module(f"tercet.cli.{service}").command)
    return {parameter.envvar for parameter in command.params}
