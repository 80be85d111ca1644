"""`tercet pull`, `inspect` and `cache`, run as a user runs them."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from tercet.cli.main import app
from tercet.errors import SetupError
from tercet.inference import memory
from tercet.inference.architectures.load import locate_weights
from tercet.model.cache import list_entries
from tests.inference.support import cpu_runtime
from tests.models.ollama_store import add_to_store
from tests.processes import TERCET, run_tercet
from tests.tiny_models import write_model
from tests.tiny_tokenizer import EOS_ID

pytestmark = pytest.mark.usefixtures("cache")


def output_of(*arguments, env=None):
    """Run a command in this process, which saves starting one."""
    return CliRunner().invoke(app, [*map(str, arguments)], env=env, catch_exceptions=False).stdout


def graphs():
    return [entry for entry in list_entries() if entry.kind == "graph"]


def test_concurrent_pulls_leave_one_graph_which_serving_then_uses(llama):
    def pull(_):
        return run_tercet("pull", llama, "--device", "cpu", "--precision", "int4")

    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(pull, range(2)):
            assert result.stdout == f"{llama} is ready to serve on cpu (int4).\n", result.stderr
    (graph,) = graphs()
    built = graph.path.stat().st_mtime_ns
    cpu_runtime(llama, "int4")
    assert graphs() == [graph]
    assert graph.path.stat().st_mtime_ns == built


@pytest.mark.skipif(sys.platform == "win32", reason="limits a file's size with ulimit")
def test_a_conversion_that_runs_out_of_room_is_a_clear_error_and_leaves_no_entry(llama):
    limited = ["sh", "-c", 'ulimit -f 200 && exec "$@"', "sh", *TERCET, "pull", str(llama)]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run(limited, capture_output=True, text=True, env=environment, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: Cannot write {llama}")
    assert not graphs()


def test_a_model_that_will_not_fit_is_refused_before_it_is_converted(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**28)
    with pytest.raises(SetupError, match=r"needs 0\.5 GiB .* 0\.2 GiB is available"):
        cpu_runtime(write_model(tmp_path / "llama", "llama"), kv_cache_mb=512)
    assert not graphs()


def test_an_unsupported_model_is_refused_without_its_weights_and_can_still_be_inspected(tmp_path):
    folder = write_model(tmp_path / "moe", "llama", model_type="mixtral")
    (folder / "model.safetensors").unlink()
    with pytest.raises(SetupError, match="architecture 'mixtral'"):
        locate_weights(str(folder), None)
    facts = json.loads(output_of("inspect", folder, "--json"))
    assert "'mixtral'" in facts["unsupported"]
    assert facts["tool_format"] == "hermes"


def test_inspect_shows_what_was_detected(llama_gguf, tmp_path):
    add_to_store(
        tmp_path,
        "registry.ollama.ai/library/tiny/latest",
        model=llama_gguf.read_bytes(),
        system=b"Be brief.\x1b[2J",
        params=b'{"top_k": 7, "stop": ["END"]}',
        projector=b"GGUF",
    )
    output = output_of("inspect", "ollama:tiny", env={"OLLAMA_MODELS": str(tmp_path)})
    facts = {line[:18].strip(): line[18:] for line in output.splitlines()}
    assert facts["Architecture"].startswith("llama: ")
    assert facts["Context"] == "2,048 tokens"
    assert "2 MiB (float32)" in facts["Memory"]
    assert facts["Template"].startswith("the model's own")
    assert facts["Tool format"].startswith("hermes. ")
    assert facts["Stop tokens"].startswith(f"<|im_end|> ({EOS_ID})")
    assert (facts["Stop strings"], facts["Sampling"]) == ("'END'", "top_k 7")
    assert facts["System prompt"] == r"Be brief.\x1b[2J"
    assert "image projector" in facts["Notes"]


def test_the_cache_is_listed_and_cleared_in_part_or_whole(llama):
    cpu_runtime(llama, "float32")
    cpu_runtime(llama, "int4")
    listed = output_of("cache").splitlines()
    assert [str(llama) in line for line in listed] == [True, True, False]

    assert "freed" in output_of("cache", "clear", "INT4")
    (kept,) = graphs()
    assert kept.label.endswith("float32)")
    output_of("cache", "clear")
    assert not list(list_entries())
