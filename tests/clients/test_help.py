"""Every command's help."""

import re
import shlex
from importlib import import_module

import pytest
from typer.testing import CliRunner

from tercet.cli.main import COMMANDS, app
from tests.shared_data import ROOT


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_an_example_whose_flags_exist(name):
    result = CliRunner().invoke(app, [name, "--help"])
    assert result.exit_code == 0
    assert "Example:" in result.output
    example = import_module(f"tercet.cli.{name}").command.__doc__.partition("Example:")[2]
    assert f"tercet {name}" in example
    for flag in (word for word in shlex.split(example) if word.startswith("--")):
        assert re.search(rf"^  (\S+ )*{flag}\b", result.output.partition("Options:")[2], re.M)


def test_the_docs_list_every_command():
    page = (ROOT / "docs/cli.md").read_text()
    assert [name for name in COMMANDS if f"`{name}`" not in page] == []
