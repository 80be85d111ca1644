"""ONNX Runtime's real CUDA provider, over stand-in libraries whose kernels do nothing.

This shows where nodes go, which kernels are chosen, and what a capture holds. It shows no numbers.
"""

import json
import math
import os
import subprocess
import sys
from itertools import product

import pytest

from tercet.inference.gpu.nvidia import has_nvidia_gpu
from tercet.inference.sessions import ort
from tests.gpu.support import PRECISIONS, refusal
from tests.processes import run_tercet
from tests.shared_data import ROOT, shared_path
from tests.tiny_models import ARCHITECTURES, tensor_shapes

BUILDER = shared_path("../tools/fake_cuda.py")
CASES = [f"{name}:{each}" for name, each in product([*ARCHITECTURES, "phi4"], PRECISIONS)]
# The tiny Phi-3 rotates 24 dimensions of each head, which the paged kernel cannot.
PAGED = [case for case in CASES if not case.startswith("phi3") and not case.endswith("float32")]

pytestmark = pytest.mark.skipif(
    has_nvidia_gpu() or "CUDAExecutionProvider" not in ort.get_available_providers(),
    reason="the stand-ins need ONNX Runtime's CUDA provider, and no real GPU",
)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    subprocess.run([sys.executable, BUILDER, folder], check=True)
    return folder


def run_python(libraries, *arguments, **variables):
    variables |= {"LD_LIBRARY_PATH": str(libraries), "FAKE_CUDA_TRACE": str(libraries / "trace")}
    command, environment = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(
        command, env=environment, cwd=ROOT, capture_output=True, text=True, check=False
    )


def trace(libraries, cases, **variables):
    result = run_python(libraries, "-m", "tests.gpu.trace_cuda", libraries, *cases, **variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def traces(libraries):
    return trace(libraries, CASES)


def calls(lines):
    """What is not a kernel."""
    return [line.strip() for line in lines if not line.startswith("kernel")]


def ran(lines, kernel):
    return any(kernel in line for line in lines)


@pytest.mark.parametrize("case", CASES)
def test_every_node_is_on_cuda(traces, case):
    """A session with a CPU node does not load, and only a summary of the logits comes back."""
    steps = traces[case]
    assert (steps["info"]["device"], steps["info"]["precision"]) == ("cuda", case.split(":")[1])
    assert [line for line in calls(steps["prefill"]) if "D2H" in line] == ["blocking-copy D2H"]
    assert steps["info"]["attention_kernel"] == (
        "PagedAttention (FlashAttention)" if case in PAGED else "Gather+MatMul"
    )


@pytest.mark.parametrize("case", PAGED)
def test_flash_attention_runs_every_kind_of_step(traces, case):
    for step in ("prefill", "capture", "draft"):
        assert ran(traces[case][step], "flash_fwd")
        assert not ran(traces[case][step], "GatherAndExpand")


@pytest.mark.parametrize("case", PAGED)
def test_a_capture_holds_no_wait_allocation_or_copy(traces, case):
    for step in ("capture", "draft"):
        captured = [line.split()[1] for line in traces[case][step] if line.startswith("capturing")]
        assert set(captured) == {"kernel"}


@pytest.mark.parametrize("case", PAGED)
def test_a_replay_takes_one_upload_and_is_not_waited_for(traces, case):
    """The picker is queued behind it, so the host's work for the picker overlaps the model's."""
    upload = ["blocking-copy H2D", "wait stream"]
    for step in ("replay", "demanding"):
        lines = [line.strip() for line in traces[case][step]]
        assert lines[:3] == [*upload, "replay"]
        assert not ran(lines, "flash_fwd")
        assert ran(lines[3 : lines.index("wait stream", 3)], "TopK") == (step == "demanding")


def test_long_contexts_are_split_across_the_gpu(traces):
    assert ran(traces["llama:bfloat16"]["capture"], "splitkv_combine")


def test_quantised_weights_are_never_expanded(traces):
    for case in ("llama:int4", "llama:int8"):
        assert ran(traces[case]["prefill"], "GemmFpAIntB")
        assert not ran(traces[case]["prefill"], "Dequantize")


def test_a_gpu_before_ampere_runs_float16_without_flash_attention(libraries):
    for steps in trace(libraries, ["qwen3:float16", "gemma2:int4"], FAKE_CUDA_SM="75").values():
        assert steps["info"]["attention_kernel"] == "PagedAttention (memory-efficient)"
        assert not ran(steps["prefill"] + steps["capture"], "flash_fwd")
        assert ran(steps["replay"], "replay")


def test_a_node_with_no_cuda_kernel_is_refused_by_name(libraries):
    script = """
from tercet.inference.gpu.cuda import Cuda
from tercet.inference.graph.writer import temporary_graph
def write(graph):
    graph.output("y", "float32", graph.op("Det", graph.input("x", "float32", [4, 4])))
with temporary_graph(write) as path:
    Cuda(0).session(path)
"""
    assert "no kernel for Det." in run_python(libraries, "-c", script).stderr


def test_auto_takes_the_gpu_and_the_self_check_refuses_its_empty_results(libraries, tiny):
    message = refusal(tiny("llama"), LD_LIBRARY_PATH=str(libraries))
    assert "self-check failed on cuda: in a prefill, the logits" in message


def test_a_gpu_that_is_not_there_is_refused(libraries, tiny):
    message = refusal(tiny("llama"), "--device-id", 3, LD_LIBRARY_PATH=str(libraries))
    assert "--device-id is 3, and the GPUs are 0 to 0" in message


def test_a_driver_without_the_libraries_is_refused(libraries, tiny, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(libraries / "libcuda.so.1")
    message = refusal(tiny("llama"), LD_LIBRARY_PATH=str(tmp_path))
    assert "libcudart.so.13" in message and "`cuda` extra" in message


def test_inspect_sizes_a_model_for_the_gpu_or_says_why_it_cannot(libraries, tiny):
    def gpu_memory(*flags):
        environment = {"LD_LIBRARY_PATH": str(libraries)}
        result = run_tercet("inspect", tiny("llama"), "--json", *flags, env=environment)
        return json.loads(result.stdout)["gpu_memory"]

    found = gpu_memory()
    tensors = tensor_shapes(ARCHITECTURES["llama"]).values()
    matrix_weights = sum(math.prod(shape) for shape in tensors if len(shape) == 2)
    assert found["weight_bytes"]["bfloat16"] == 2 * matrix_weights
    assert found["available_bytes"] == 80 * 2**30
    assert "--device-id is 3" in gpu_memory("--device-id", 3)["error"]
