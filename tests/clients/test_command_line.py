"""What every command has in common."""

import json
import subprocess
import sys

import pytest

from tercet.model.cache import cached_entry
from tests.processes import TERCET, free_port, run_tercet
from tests.tiny_models import write_model

# Sets a terminal's title. Unlike a colour, typer does not strip it from a pipe.
CONTROL = "\x1b]0;title\x07"
SPELT_OUT = r"\x1b]0;title\x07"
WITHOUT_ONNX = """
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnx_ir", "onnxruntime"]))
from tercet.cli.main import main
main()
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TERCET_CACHE_DIR", str(tmp_path / "cache"))


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_choice_may_be_in_capitals_and_other_values_keep_theirs(tmp_path):
    model = tmp_path / "Absent"
    result = run_tercet("pull", model, "--device", "CPU", env={"TERCET_PRECISION": "Int8"})
    assert result.stderr.startswith(f"Error: There is no file or folder '{model}'")


def test_an_error_does_not_drive_the_terminal(tmp_path):
    model = write_model(tmp_path, "llama", quantization_config={"quant_method": CONTROL})
    assert f"quantised with {SPELT_OUT} that" in run_tercet("pull", model).stderr


def test_a_name_in_the_cache_stays_one_line_of_text():
    cached_entry("graph", "key", f"a\n{CONTROL}", lambda folder: None)
    assert run_tercet("cache").stdout.splitlines()[0].endswith(rf"a\n{SPELT_OUT}")


@pytest.mark.parametrize(("closing", "output"), [("<&-", "[]\n"), ("</dev/null >&- 2>&-", "")])
def test_a_closed_stream_is_like_the_null_device(closing, output):
    result = run("sh", "-c", f'exec "$@" {closing}', "sh", *TERCET, "tokenize", "-m", "r50k_base")
    assert (result.returncode, result.stdout) == (0, output)


def test_an_argument_that_is_not_utf8_is_named():
    result = run_tercet("health", "unix:caf\udce9")
    assert result.stderr == "Error: 'unix:caf\\udce9' is not UTF-8.\n"


def test_metrics_ports_that_run_past_the_last_are_refused_before_anything_starts():
    ports = ["--grpc-port", free_port(4), "--http-port", free_port(), "--metrics-port", 65534]
    assert run_tercet("serve", *ports).stderr.startswith("Error: There is no port 65537.")


def test_the_light_image_inspects_a_model_and_says_why_it_cannot_convert_one(tmp_path):
    model = write_model(tmp_path / "llama", "llama")
    inspected = run(sys.executable, "-c", WITHOUT_ONNX, "inspect", model, "--json")
    assert json.loads(inspected.stdout)["architecture"] == "llama"
    pulled = run(sys.executable, "-c", WITHOUT_ONNX, "pull", model)
    assert pulled.stderr.startswith("Error: This command needs onnx")
