"""Graphs from the real exporters (see make_exports.py), behind Tercet's scheduler."""

import asyncio
import json
import re
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

from tercet.constraints.kinds import Regex
from tercet.errors import SetupError
from tercet.inference import memory
from tercet.inference.ready_made.export import read_export
from tercet.inference.ready_made.graph import ExportedGraph
from tercet.inference.ready_made.probe import probe
from tercet.inference.ready_made.runtime import ReadyMadeRuntime
from tercet.inference.served import Generation, ServedModel
from tercet.inference.settings import RuntimeSettings
from tercet.model.locate import locate_model
from tests.inference.support import all_logits, chunk
from tests.tiny_tokenizer import PADDING_IDS, write_tokenizer

pytestmark = pytest.mark.usefixtures("cache")

EXPORTS = Path(__file__).with_name("exports")
LOGITS_WIDTH = 280


def copy_export(exporter, tmp_path):
    folder = shutil.copytree(EXPORTS / exporter, tmp_path / exporter)
    write_tokenizer(folder, LOGITS_WIDTH + PADDING_IDS)
    return folder


@pytest.fixture(params=["genai", "optimum"])
def export(request, tmp_path):
    return copy_export(request.param, tmp_path)


def located(folder):
    return locate_model(str(folder), weights=True)


def runtime_of(folder, **settings):
    return ReadyMadeRuntime(located(folder), RuntimeSettings(**settings), LOGITS_WIDTH)


def abilities_of(folder):
    source = located(folder)
    return probe("tiny", ExportedGraph(source.weight_files[0], read_export(source), 1))


def edit_graph(folder, change):
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    change(model.graph)
    onnx.save(model, folder / "model.onnx")


@asynccontextmanager
async def serving(folder):
    model = await ServedModel.load(located(folder), RuntimeSettings(kv_cache_mb=8))
    try:
        yield model
    finally:
        await model.engine.stop()


async def generate(model, prompt, **options):
    generation = Generation(prompt, max_tokens=24, sampling={"temperature": 0}, **options)
    outputs = [output async for output in await model.generate(generation)]
    return [token for output in outputs for token in output.ids], outputs[0].cached_tokens


async def test_it_generates_what_its_own_runtime_does_alone_together_and_from_the_cache(export):
    cases = json.loads((export / "generated.json").read_text())
    async with serving(export) as model:
        alone = [await generate(model, case["prompt"]) for case in cases]
        warm = await asyncio.gather(*(generate(model, case["prompt"]) for case in cases))
        cold = await asyncio.gather(*(generate(model, c["prompt"], cache_salt="b") for c in cases))
    for results in (alone, warm, cold):
        assert [ids for ids, _ in results] == [case["output"] for case in cases]
    assert [cached for _, cached in warm] == [0, 16, 144]


async def test_grammars_apply(export):
    pattern = r"The code is [0-9]{4}\."
    async with serving(export) as model:
        ids, _ = await generate(model, [1, 2, 3], constraint=Regex(pattern))
        text = b"".join(model.vocabulary.token_bytes[token] for token in ids).decode()
    assert re.fullmatch(pattern, text)


def test_each_exporters_graph_is_found_to_batch_in_its_own_way(export):
    assert abilities_of(export) == (LOGITS_WIDTH, export.name == "genai", True)


def test_a_graph_that_padding_would_mislead_is_not_batched(tmp_path):
    def ignore_the_mask(graph):
        ones = onnx.helper.make_node("Equal", ["attention_mask"] * 2, ["all_true"])
        cast = onnx.helper.make_node("Cast", ["all_true"], ["ones"], to=onnx.TensorProto.INT64)
        for node in graph.node:
            node.input[:] = ["ones" if name == "attention_mask" else name for name in node.input]
        graph.node.insert(0, cast)
        graph.node.insert(0, ones)

    folder = copy_export("optimum", tmp_path)
    edit_graph(folder, ignore_the_mask)
    assert not abilities_of(folder).batches


def test_a_graph_whose_rows_share_a_quantisation_scale_is_not_batched(tmp_path):
    folder = copy_export("optimum", tmp_path)
    quantize_dynamic(folder / "model.onnx", folder / "model.onnx")
    assert not abilities_of(folder).batches


def test_any_mix_of_steps_gives_the_logits_of_one_pass(export):
    """Sequences join, pause, take back tokens, and outgrow the cache that was gathered for them."""
    random, runtime = np.random.default_rng(0), runtime_of(export, kv_cache_mb=8)
    texts = random.integers(0, 256, (3, 400)).tolist()
    expected = [all_logits(runtime, text) for text in texts]
    blocks = random.permutation(np.arange(25, 100)).reshape(3, 25).tolist()
    done = [0, 0, 0]
    for step in range(330):
        steady = step > 60
        active = [each for each in range(3) if steady or random.random() < 0.8]
        chunks = []
        for each in active:
            start = max(0, done[each] - (not steady and random.random() < 0.1))
            done[each] = start + (1 if steady else random.choice([1, 1, 1, 1, 4]))
            chunks.append(chunk(runtime, texts[each][start : done[each]], start, blocks[each]))
        for each, sent, logits in zip(active, chunks, runtime.logits(chunks), strict=True):
            np.testing.assert_allclose(logits, expected[each][sent.start : sent.end], atol=1e-3)


def test_an_input_that_cannot_be_fed_is_named(export):
    state = onnx.helper.make_tensor_value_info("past_conv.0", onnx.TensorProto.FLOAT, [1])
    edit_graph(export, lambda graph: graph.input.append(state))
    with pytest.raises(SetupError, match=r"takes the input past_conv\.0"):
        runtime_of(export)


def test_truncated_weights_are_an_error(export):
    weights = max(export.glob("model.onnx*"))
    weights.write_bytes(weights.read_bytes()[:50_000])
    with pytest.raises(SetupError, match="may be truncated"):
        runtime_of(export)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"device": "cuda"}, "only on the CPU"), ({"precision": "int4"}, "fixed its precision")],
)
def test_flags_that_it_cannot_honour_are_refused(export, settings, message):
    with pytest.raises(SetupError, match=message):
        runtime_of(export, **settings)


def test_one_that_will_not_fit_is_refused_before_it_is_loaded(export, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    (export / "model.onnx").write_bytes(b"\x08\x0a\x12" + bytes(5000))
    with pytest.raises(SetupError, match=r"needs .* is available"):
        runtime_of(export)


def test_a_long_rope_export_keeps_to_its_original_context(tmp_path):
    config = copy_export("genai", tmp_path) / "genai_config.json"
    settings = json.loads(config.read_text())
    settings["model"] |= {"type": "phi3", "context_length": 131_072}
    config.write_text(json.dumps(settings))
    assert read_export(located(config.parent)).context_tokens == 4096
