"""Installed outside the checkout, `tercet serve` answers a tool call."""

import subprocess
import sys
import venv

import pytest

from tests.probes import assert_calls_a_tool
from tests.processes import program, start_stack
from tests.shared_data import ROOT


def wheel(folder):
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT]
    subprocess.run(command, check=True)
    return next(folder.glob("tercet-*.whl"))


def git_url(folder):
    program("git")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_answers_a_tool_call(source, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / "bin"
    subprocess.run([programs / "pip", "install", "--quiet", source(tmp_path)], check=True)
    with start_stack(tercet=[programs / "tercet"], cwd=tmp_path) as stack:
        assert_calls_a_tool(stack.url)
