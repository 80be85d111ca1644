"""The GGUF container, whole and damaged."""

import random
import struct

import gguf
import numpy as np
import pytest

from tercet.errors import InvalidInputError, SetupError
from tercet.model.gguf import read_gguf
from tercet.tokenizer.core import Tokenizer
from tests.tokenizer import fuzz_gguf
from tests.tokenizer.support import byte_level_fields, sentencepiece_fields, write_gguf


def header(tensor_count, key_count, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensor_count, key_count)


def key(name):
    return struct.pack("<Q", len(name)) + name


def test_values_and_tensors_read_back_as_the_gguf_library_wrote_them(tmp_path):
    weights = np.arange(6, dtype=np.float32).reshape(2, 3)
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_custom_alignment(64)
    writer.add_int64("big", -(2**40))
    writer.add_array("nested", [["é"], ["a", "b"]])
    writer.add_tensor("first", weights + 9)
    writer.add_tensor("second", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    file = read_gguf(tmp_path / "model.gguf")
    assert (file.metadata["big"], file.metadata["nested"]) == (-(2**40), [["é"], ["a", "b"]])
    tensor = file.tensors["second"]
    assert (tensor.shape, tensor.ggml_type) == ((2, 3), gguf.GGMLQuantizationType.F32)
    assert file.data[tensor.offset : tensor.offset + weights.nbytes] == weights.tobytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a GGUF file"),
        (b"<html>", "not a GGUF file"),
        (header(0, 0, version=1), "version 1"),
        (header(0, 2**63), "truncated"),
        (header(0, 1) + struct.pack("<Q", 2**64 - 1), "truncated"),
        (header(0, 1) + key(b"\xff") + bytes(5), "not UTF-8"),
        (header(0, 1) + key(b"a") + struct.pack("<I", 99), "unknown type 99"),
        (header(0, 1) + key(b"a") + struct.pack("<IIQ", 9, 8, 2**40), "truncated"),
        (header(0, 1) + key(b"a") + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 5000, "nest"),
        (header(0, 2) + (key(b"a") + bytes(5)) * 2, "twice"),
        (header(0, 1) + key(b"general.alignment") + struct.pack("<II", 4, 0), "alignment is 0"),
        (header(1, 0) + key(b"t") + struct.pack("<I", 2**31), "dimensions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_foreign_file_says_what_is_wrong(tmp_path, content, cause):
    (tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises(SetupError, match=cause):
        read_gguf(tmp_path / "model.gguf")


def test_a_file_cut_anywhere_in_its_header_is_called_truncated(tmp_path):
    path = write_gguf(tmp_path / "model.gguf", byte_level_fields())
    whole = path.read_bytes()
    for length in range(4, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(SetupError, match="truncated"):
            read_gguf(path)


@pytest.mark.usefixtures("own_cache")
def test_a_damaged_normalization_table_is_an_error_and_not_a_panic(tmp_path):
    charsmap = bytearray(fuzz_gguf.CHARSMAP)
    charsmap[4 + 4 * ord("A")] = 128  # Its replacement now starts past the end of the table.
    fields = sentencepiece_fields(model="t5", precompiled_charsmap=bytes(charsmap))
    with pytest.raises(InvalidInputError, match="may be damaged"):
        Tokenizer(str(write_gguf(tmp_path / "model.gguf", fields))).vocabulary.encode("A")


@pytest.mark.usefixtures("own_cache")
def test_the_fuzzer_starts_from_sound_files(tmp_path):
    for fields in fuzz_gguf.SAMPLES:
        assert Tokenizer(str(write_gguf(tmp_path / "model.gguf", fields))).vocabulary.encode("red")


def test_a_mutated_file_loads_or_is_refused_clearly(tmp_path):
    outcomes = {fuzz_gguf.try_one(random.Random(seed), tmp_path) for seed in range(120)}
    assert outcomes == {"loaded", "refused"}
