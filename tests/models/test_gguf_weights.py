import gguf
import numpy as np
import pytest
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from tercet.errors import NotFoundError, SetupError
from tercet.inference.architectures.load import load_checkpoint
from tercet.model.locate import locate_model
from tests.inference.support import all_logits, cpu_runtime
from tests.models.gguf_writer import write_gguf
from tests.models.reference import assert_matches_reference, reference_ids
from tests.tiny_models import ARCHITECTURES, write_model

pytestmark = pytest.mark.usefixtures("cache")

# GGUF has no key for Gemma's attention scale, so its variants here have the scale of a real size.
NAMES = [name for name in ARCHITECTURES if not name.startswith("gemma")]
NAMES += ["gemma2-9b", "gemma3-4b", "llama-biased", "llama-linear", "qwen2-yarn", "phi4"]
NAMES += ["granite4-nope"]
CARRIED_BITS = {"Q4_0": 4, "Q5_0": 8, "Q8_0": 8, "IQ4_NL": 8, "IQ4_XS": 8, "MXFP4": 8}


def load(path):
    return load_checkpoint(locate_model(str(path), weights=True))


def dequantisable_types():
    for kind in GGMLQuantizationType:
        try:
            gguf.dequantize(np.zeros(GGML_QUANT_SIZES[kind][1], np.uint8), kind)
        except NotImplementedError:
            continue
        yield kind.name


def random_blocks(kind, rows, columns):
    """Any bytes are a valid block, so long as the scales among them are finite."""
    block_weights, block_bytes = GGML_QUANT_SIZES[kind]
    count = rows * columns // block_weights
    blocks = np.random.default_rng(0).integers(0, 256, (2 * count, block_bytes), np.uint8)
    with np.errstate(all="ignore"):
        finite = np.isfinite(gguf.dequantize(blocks, kind)).all(axis=1)
    return blocks[finite][:count].reshape(rows, -1)


def exactly(blocks):
    return (blocks.codes - np.float32(2 ** (blocks.bits - 1))) * blocks.scales.repeat(32, axis=1)


@pytest.mark.parametrize("name", NAMES)
def test_each_architecture_matches_transformers(tmp_path, name):
    path = write_gguf(write_model(tmp_path / name, name), tmp_path / "model.gguf")
    assert_matches_reference(name, all_logits(cpu_runtime(path), reference_ids(name)))


@pytest.mark.parametrize("type_name", list(dequantisable_types()))
def test_every_type_is_read_and_carried_over_where_it_can_be(llama, tmp_path, type_name):
    kind = GGMLQuantizationType[type_name]
    stored = random_blocks(kind, 128, 256)

    def encode(name, matrix):
        return (stored, kind) if name == "blk.0.ffn_down.weight" else (matrix, None)

    linear = load(write_gguf(llama, tmp_path / "m.gguf", encode=encode)).weights.layer(0).mlp_output
    np.testing.assert_array_equal(linear.weight.astype(np.float32), gguf.dequantize(stored, kind))
    assert (linear.quantised and linear.quantised.bits) == CARRIED_BITS.get(type_name)
    if linear.quantised:
        np.testing.assert_array_equal(exactly(linear.quantised), linear.weight)


def test_parts_of_unlike_widths_are_joined_and_reordered_exactly(llama, tmp_path):
    def encode(name, matrix):
        kind = GGMLQuantizationType["Q8_0" if "attn_v" in name else "Q4_0"]
        return gguf.quantize(matrix, kind), kind

    layer = load(write_gguf(llama, tmp_path / "m.gguf", encode=encode)).weights.layer(0)
    for linear, bits in ((layer.qkv, 8), (layer.mlp_input, 4)):
        assert linear.quantised.bits == bits
        np.testing.assert_array_equal(exactly(linear.quantised), linear.weight)


def test_a_split_model_is_found_from_any_part_or_its_folder(llama, tmp_path):
    write_gguf(llama, tmp_path / "m.gguf", split_tensors=8)
    parts = sorted(tmp_path.glob("m-*.gguf"))
    assert len(parts) == 3
    for path in (parts[1], tmp_path):
        assert_matches_reference("llama", all_logits(cpu_runtime(path), reference_ids("llama")))
    parts[2].unlink()
    with pytest.raises(NotFoundError, match=f"{parts[2].name} is missing"):
        load(parts[0])
    with pytest.raises(SetupError, match="is one of 3 parts, and 1 were found"):
        load(parts[0].rename(tmp_path / "renamed.gguf"))


@pytest.mark.parametrize(("name", "layers"), [("gemma2", 46), ("gemma3", 62)])
def test_a_27b_gemma_scales_attention_by_its_width_per_head(tmp_path, name, layers):
    sizes = {"hidden_size": 16, "intermediate_size": 8, "head_dim": 8, "num_hidden_layers": layers}
    path = write_gguf(write_model(tmp_path / name, name, **sizes), tmp_path / "m.gguf")
    assert load(path).architecture.attention_scale == (16 / 4) ** -0.5


@pytest.mark.parametrize(("layers", "stretch"), [(26, 1), (34, 8)])
def test_ollamas_gemma_3_files_get_ollamas_corrections(tmp_path, layers, stretch):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "head_dim": 8, "num_hidden_layers": layers}
    folder = write_model(tmp_path / "gemma", "gemma3", rope_scaling=None, **sizes)

    def as_ollama_wrote_it(writer):
        writer.add_tensor("v.patch_embedding.weight", np.zeros(4, np.float32))
        if layers == 26:
            writer.add_final_logit_softcapping(30.0)

    model = load(write_gguf(folder, tmp_path / "m.gguf", extra=as_ollama_wrote_it)).architecture
    assert model.logit_softcap is None
    assert [layer.rotary.frequencies[0] for layer in model.layers[:3]] == [1, 1, 1 / stretch]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (lambda writer: writer.add_string("general.architecture", "rwkv7"), "'gguf:rwkv7'"),
        (lambda writer: writer.add_string("general.architecture", "clip"), "an image projector"),
        (lambda writer: writer.add_type("adapter"), "is an adapter"),
        (lambda writer: writer.add_expert_count(8), r"sets llama\.expert_count"),
        (lambda writer: writer.add_causal_attention(False), "is_causal is False"),
        (lambda writer: writer.add_head_count_kv([2, 0]), r"num_key_value_heads is \[2, 0\]"),
        (lambda writer: writer.add_tensor("x.weight", np.zeros(4, np.int32)), "ggml type I32"),
        (lambda writer: writer.add_tensor("x.weight", np.zeros(4, np.float32)), r"such as x\."),
    ],
)
def test_what_cannot_be_built_exactly_is_refused(llama, tmp_path, extra, message):
    with pytest.raises(SetupError, match=message):
        load(write_gguf(llama, tmp_path / "m.gguf", extra=extra))
