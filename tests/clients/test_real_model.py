"""The demo, and the examples in the docs, with the default model."""

import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

from tests.processes import TERCET, free_port, run_tercet
from tests.shared_data import ROOT

DOCS = ROOT / "docs"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


def run(command, stack, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.check_output(
        command,
        cwd=folder,
        env={**os.environ, "PATH": path, "TERCET_GATEWAY_ADDRESS": stack.address},
        stdin=subprocess.DEVNULL,
        text=True,
        timeout=300,
    )


def test_the_python_examples_run_in_order(stack, tmp_path):
    output = run([sys.executable, "-c", "\n".join(blocks("clients.md", "python"))], stack, tmp_path)
    assert re.search(r"output_token_count: \d+", output)
    assert re.search(r"INVALID_ARGUMENT \S*top_p", output)


def test_the_shell_examples_print_what_the_page_shows(stack, tmp_path):
    """An ellipsis on the page stands for any text."""
    for block in blocks("cli.md", "console"):
        lines = block.splitlines()
        commands = "\n".join(line[2:] for line in lines if line.startswith("$ "))
        shown = "\n".join(line for line in lines if not line.startswith("$ "))
        output = run(["sh", "-ec", commands], stack, tmp_path)
        assert re.fullmatch(re.escape(shown).replace("…", ".*"), output.strip(), re.DOTALL), output


def test_the_demo_shows_a_call_and_a_typed_answer_and_leaves_no_process():
    """It minds neither a proxy nor the settings of a real server."""
    environment = os.environ | {
        "grpc_proxy": f"http://127.0.0.1:{free_port()}",
        "TERCET_TLS_CERT": "absent.pem",
        "TERCET_METRICS_PORT": "65535",
    }
    command = [*TERCET, "demo"]
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        output = ""
        while "›" not in output:
            line = demo.stdout.readline()
            assert line, output
            output += line
        started = demo.children(recursive=True)
        output += demo.stdout.read()
        assert demo.wait() == 0
    assert '{"name": "get_weather", "arguments": {"city": "Oslo", "unit": "celsius"}}' in output
    assert re.search(r"= Order\(customer='Ada', .* quantity=3, urgent=True\)", output)
    assert len(started) >= 5
    assert [process for process in started if process.is_running()] == []


def test_the_demo_explains_a_model_that_is_not_there(tmp_path):
    result = run_tercet("demo", tmp_path / "absent")
    assert result.returncode == 1
    assert result.stderr.count("Error:") == 1
    assert str(tmp_path / "absent") in result.stderr
