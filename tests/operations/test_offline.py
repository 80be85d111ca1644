"""With a local model, the stack needs no network and tries none."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.probes import chat
from tests.processes import free_port, program, run_tercet, start_stack


@pytest.fixture
def isolated(tmp_path):
    """Variables for a new user with an empty home, whose use of the network is logged."""
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("the network log is written for glibc")
    library, home = tmp_path / "network_log.so", tmp_path / "home"
    source = Path(__file__).with_name("network_log.c")
    subprocess.run([program("gcc"), "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    home.mkdir()
    (tmp_path / "log").touch()
    unset = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "HF_HOME", "XDG_CACHE_HOME")
    return dict.fromkeys([*unset, "TERCET_CACHE_DIR"]) | {
        "HOME": str(home),
        "LD_PRELOAD": str(library),
        "NETWORK_LOG": str(tmp_path / "log"),
    }


def contacts(environment):
    lines = Path(environment["NETWORK_LOG"]).read_text().replace("::ffff:", "").splitlines()
    return set(lines) - {"127.0.0.1 lookup"}


def test_the_stack_contacts_only_its_own_services(tiny_model, isolated):
    with start_stack(tiny_model, env=isolated) as stack:
        assert chat(stack.url, "Hello", max_tokens=4).status_code == 200
    assert contacts(isolated) == {f"127.0.0.1 {stack.port + place}" for place in (1, 2, 3)}


def test_a_missing_file_is_named_and_not_downloaded(tiny_model, isolated, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "tokenizer.json").unlink()
    ports = ["--grpc-port", free_port(4), "--http-port", free_port()]
    result = run_tercet("serve", folder, *ports, env=isolated)
    assert result.returncode == 1
    assert result.stderr.count("tokenizer.json") == 1
    assert "Traceback" not in result.stderr
    assert all(contact.startswith("127.0.0.1 ") for contact in contacts(isolated))
