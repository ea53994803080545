"""Each family of the GGUF engine is told its language in its own way."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import earful
from earful.engines.gguf.engine import _capabilities_of
from earful.engines.gguf.languages import Languages
from earful.models.files.ggml_tensor import Tensor
from earful.models.files.gguf_file import read_gguf, write_gguf
from earful.pipeline.settling import settle
from harness import spoken
from harness.models.parakeet_gguf import write_parakeet_gguf
from tests.parakeet.checkpoints import save_random_parakeet

LOCALES = ["en-US", "pt-BR", "pt-PT"]


@pytest.fixture(scope="module")
def parakeet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parakeet")
    return write_parakeet_gguf(save_random_parakeet(folder), folder / "parakeet.gguf")


def as_nemotron(parakeet):
    """Adds the layers through which Nemotron's encoder learns the locale."""
    content, random = read_gguf(parakeet), np.random.default_rng(1)
    shapes = {"0.weight": (32, 64 + 4), "0.bias": (32,), "2.weight": (64, 32), "2.bias": (64,)}
    values = {name: random.standard_normal(s, np.float32) / 2 for name, s in shapes.items()}
    tensors = {f"prompt.mlp.{n}": Tensor.of_floats(v.shape, v.copy) for n, v in values.items()}
    prompt = {
        "num_prompts": 4, "hidden": 32, "field": "target_lang", "activation": "relu", "auto_id": 3,
        "dictionary.locales": LOCALES, "dictionary.indices": [0, 1, 2],
    }  # fmt: skip
    metadata = {f"stt.parakeet.prompt.{key}": value for key, value in prompt.items()}
    metadata = content.metadata | metadata | {"general.languages": LOCALES}
    path = parakeet.with_name("nemotron.gguf")
    write_gguf(replace(content, metadata=metadata, tensors=content.tensors | tensors), path)
    return path


def test_nemotron_is_told_a_locale(parakeet):
    with earful.Transcriber(as_nemotron(parakeet), threads=1) as model:
        given = (None, "en", "pt", "pt-BR", "pt_pt")
        said = [model.transcribe(spoken.PATHS["hello"], language=each) for each in given]
    untold, english, portuguese, brazilian, european = (each.text for each in said)
    assert portuguese == brazilian
    assert len({untold, english, brazilian, european}) == 4
    assert not any("language" in warning for each in said for warning in each.warnings)


def test_parakeet_takes_no_language_and_names_none(parakeet):
    with earful.Transcriber(parakeet, threads=1) as model:
        told = model.transcribe(spoken.PATHS["hello"], language="de", word_timestamps=True)
        untold = model.transcribe(spoken.PATHS["hello"], word_timestamps=True)
    assert 0 < min(word.probability for word in told.words) < 1
    assert "language has no effect on this model" in told.warnings
    assert told.text == untold.text
    assert '"languages"' not in untold.render("json")


def capabilities_of(family, languages):
    can = SimpleNamespace(
        languages=languages, supports_language_detect=False, max_timestamp_kind="none",
        supports_translate=True,
    )  # fmt: skip
    model = SimpleNamespace(arch=family, capabilities=can, supports=lambda feature: False)
    return _capabilities_of(model, Languages(model))


def test_canary_says_which_language_it_assumed_and_refuses_one_that_it_lacks():
    canary = capabilities_of("canary", ("de", "en", "fr"))
    assumed = settle(earful.Options(), canary)
    assert (assumed.options.language, "'en' was assumed" in assumed.warnings[0]) == ("en", True)
    assert settle(earful.Options(language="fr"), canary).warnings == ()
    with pytest.raises(earful.OptionError, match="knows de, en, fr"):
        settle(earful.Options(language="ja"), canary)


def test_a_voxtral_file_that_lists_no_languages_is_not_taken_for_english_only():
    assert "de" in capabilities_of("voxtral", ()).languages
