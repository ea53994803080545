import json

import pytest

import earful
from earful.models.store.locate import locate


def edit_config(**changes):
    return "config.json", lambda data: json.dumps(json.loads(data) | changes).encode()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (("model.safetensors", lambda data: data[:100_000]), "damaged or truncated"),
        (("model.safetensors", lambda data: b"\xff" * 100), "damaged or truncated"),
        (("model.safetensors", None), "Pickled weights"),
        (("config.json", lambda data: b"{"), "not a valid JSON"),
        (("tokenizer.json", None), "copy tokenizer.json"),
        (("tokenizer.json", lambda data: b'{"model": 3}'), "cannot be read"),
        (edit_config(model_type="bert"), "'bert'"),
        (edit_config(encoder_layers=10**9), "not those of a Whisper"),
        (edit_config(encoder_layers=5), "lacks the tensor"),
        (edit_config(d_model=48 * 10**9), "has shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_line_names_the_cause(tmp_path, damage, cause):
    name, edit = damage
    for kept in {"config.json", "tokenizer.json", "model.safetensors"} - {name}:
        (tmp_path / kept).symlink_to(locate("tiny") / kept)
    if edit:
        (tmp_path / name).write_bytes(edit((locate("tiny") / name).read_bytes()))
    with pytest.raises(earful.ModelError, match=cause) as caught:
        earful.Transcriber(tmp_path)
    assert "\n" not in str(caught.value)
