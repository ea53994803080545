"""The weight formats, against the `gguf` and `safetensors` packages."""

import json

import gguf
import numpy as np
import pytest

from earful import ModelError
from earful.models.files import ggml_tensor
from earful.models.files.ggml_tensor import Tensor, Type
from earful.models.files.gguf_file import Gguf, read_gguf, write_gguf
from earful.models.files.safetensors_folder import SHARD_INDEX, weight_files
from earful.models.voxtral.precision import stored_as

VALUES = np.random.default_rng(0).normal(size=(7, 256)).astype(np.float32)


def tensor_of(values):
    return Tensor.of_floats(values.shape, lambda: values)


def test_a_tensor_of_many_blocks_is_written_whole(tmp_path):
    """Real models' tensors take many blocks, but those of the other tests fit in one."""
    large = np.random.default_rng(0).normal(size=(17_001, 256)).astype(np.float32)
    assert len(list(tensor_of(large).blocks())) > 1
    first, second = tmp_path / "first.gguf", tmp_path / "second.gguf"
    tensors = {"odd": tensor_of(VALUES[0, :3]), "matrix": tensor_of(large)}
    write_gguf(Gguf({"general.architecture": "test"}, tensors, ()), first)
    content = read_gguf(first)
    content.tensors["matrix"] = content.tensors["matrix"].as_type(Type.Q8_0)
    write_gguf(content, second)
    odd, matrix = gguf.GGUFReader(second).tensors
    assert odd.data.tolist() == VALUES[0, :3].tolist()
    assert matrix.data.tobytes() == gguf.quantize(large, Type.Q8_0).tobytes()


def test_a_file_with_its_own_alignment_is_read(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "test")
    writer.add_custom_alignment(4096)
    writer.add_tensor("matrix", VALUES)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert np.array_equal(read_gguf(tmp_path / "model.gguf").tensors["matrix"].floats(), VALUES)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_numbers_are_refused(value):
    with pytest.raises(ModelError, match="not numbers"):
        ggml_tensor.encoded(np.where(VALUES > 2, value, VALUES), Type.F16)


def test_shards_are_looked_for_only_in_the_models_folder(tmp_path):
    shards = {"a": "../outside.safetensors", "b": str(tmp_path.parent / "absolute.safetensors")}
    (tmp_path / SHARD_INDEX).write_text(json.dumps({"weight_map": shards}))
    assert [path.parent for path in weight_files(tmp_path)] == [tmp_path] * 2


@pytest.mark.parametrize(
    ("name", "shape", "source", "asked", "expected"),
    [
        ("dec.blocks.0.attn.q.weight", (4, 256), "BF16", "Q4_K", "Q4_K"),
        ("dec.blocks.0.attn.v.weight", (4, 256), "BF16", "Q4_K", "Q6_K"),
        ("dec.token_embd.weight", (4, 256), "BF16", "Q5_K", "Q6_K"),
        ("dec.blocks.0.attn.v.weight", (4, 256), "BF16", "Q4_0", "Q4_0"),
        ("dec.blocks.0.ada.linear_2.weight", (4, 32), "BF16", "Q4_K", "F16"),
        ("dec.output_norm.weight", (256,), "BF16", "Q8_0", "F32"),
        ("enc.pos_emb.weight", (4, 256), "BF16", "Q8_0", "F32"),
        ("enc.conv.0.weight", (4, 4, 3), "BF16", "Q8_0", "F32"),
        ("dec.blocks.0.attn.q.weight", (4, 256), "Q4_K", None, "Q4_K"),
        ("dec.blocks.0.attn.q.weight", (4, 256), "Q2_K", None, "Q6_K"),
        ("dec.blocks.0.attn.q.weight", (4, 256), "Q3_K", None, "Q6_K"),
    ],
)
def test_the_type_of_each_voxtral_tensor(name, shape, source, asked, expected):
    content = Gguf({}, {name: Tensor(shape, Type[source], read_rows=None)}, ())
    assert stored_as(content, asked and Type[asked]).tensors[name].type.name == expected
