"""Random checkpoints with the token layouts of `.en` and large-v3-turbo, against transformers."""

import copy
import shutil
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import WhisperForConditionalGeneration, WhisperTimeStampLogitsProcessor

from earful import Options
from earful.window import Window
from harness import spoken
from tests.engine.checkpoints import control_ids, write_random_whisper
from tests.engine.conftest import token_ids
from tests.engine.oracle import our_logits, their_features

ONE_TRY = {"temperature_inc": 0, "no_speech_threshold": 1, "compression_ratio_threshold": 99}
STORED_AS = {"english": (torch.float16, "1GB"), "turbo": (torch.bfloat16, "2MB")}
WEIGHTS = shutil.ignore_patterns("model*")


class RandomModel:
    def __init__(self, folder, shape):
        self.folder = write_random_whisper(folder, shape, *STORED_AS[shape])
        self.theirs = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
        ids = control_ids(shape)
        names = ["startoftranscript", *([] if shape == "english" else ["yue", "transcribe"])]
        self.opening = [ids[f"<|{name}|>"] for name in names]
        self.end, self.no_timestamps = ids["<|endoftext|>"], ids["<|notimestamps|>"]

    @torch.no_grad()
    def greedy(self, samples, opening, rules):
        """The tokens after the opening, and every position's logits."""
        features, fed = their_features(samples, self.theirs.config.num_mel_bins), list(opening)
        encoded = self.theirs.model.encoder(features)
        while len(fed) < self.theirs.config.max_target_positions:
            logits = self.theirs(encoder_outputs=encoded, decoder_input_ids=torch.tensor([fed]))[0]
            allowed = logits[:, -1].clone()
            allowed[:, [1, 2, 7, *range(self.end + 1, self.no_timestamps + 1)]] = -torch.inf
            fed.append(int(rules(torch.tensor([fed]), allowed).argmax()))
        return fed[len(opening) :], logits[0]


@pytest.fixture(scope="module", params=STORED_AS)
def model(request, tmp_path_factory):
    return RandomModel(tmp_path_factory.mktemp(request.param), request.param)


def test_logits_and_tokens(make_rig, model):
    samples, opening = spoken.samples("garden"), [*model.opening, model.no_timestamps]
    said, logits = model.greedy(samples, opening, lambda _, scores: scores[:, : model.end + 1])
    rig = make_rig(model.folder, fold=False)
    ours = our_logits(rig, samples, [*opening, *said[:-1]])
    np.testing.assert_allclose(ours, logits[1:], atol=1e-3)

    # Without a budget, a window that runs out of tokens is not retried with timestamps.
    (result,) = rig.run(Window(samples, Options(**ONE_TRY), language="yue", max_decodes=1))
    assert token_ids(result) == said
    assert len(set(said)) > 15


def test_tokens_with_timestamps(make_rig, model):
    samples = np.resize(spoken.samples("story"), 480_000)
    config = SimpleNamespace(
        no_timestamps_token_id=model.no_timestamps,
        eos_token_id=model.end,
        max_initial_timestamp_index=50,
    )
    rules = WhisperTimeStampLogitsProcessor(config, len(model.opening))
    said, _ = model.greedy(samples, model.opening, rules)
    last_timestamp = max(index for index, token in enumerate(said) if token > model.no_timestamps)

    options = Options(segment_timestamps=True, **ONE_TRY)
    (result,) = make_rig(model.folder, fold=False).run(Window(samples, options, language="yue"))
    assert (
        token_ids(result) == [token for token in said[:last_timestamp] if token < model.end] != []
    )
    assert result.segments[0].start == pytest.approx((said[0] - model.no_timestamps - 1) * 0.02)


def test_every_mix_of_options_decodes(make_rig, model):
    times = [{}, {"word_timestamps": True}]
    prompts = [{}, {"prompt": "A story."}]
    searches = [{}, {"beam_size": 2}, {"temperature": 0.5, "best_of": 2}]
    mixes = [Options(**a, **b, **c, **ONE_TRY) for a, b, c in product(times, prompts, searches)]
    results = make_rig(model.folder).run(*(Window(spoken.samples("yes"), mix) for mix in mixes))
    for mix, result in zip(mixes, results, strict=True):
        assert not isinstance(result, Exception), mix
        assert {bool(segment.words) for segment in result.segments} == {mix.word_timestamps}


def test_folding_keeps_the_positions_on_which_attention_rests(make_rig, model, tmp_path):
    """Turbo has a few such sinks in its padding, and loses words without them."""
    theirs, sinks = copy.deepcopy(model.theirs), [565, 1456]
    theirs.model.encoder.embed_positions.weight.data[sinks] *= 30
    theirs.save_pretrained(shutil.copytree(model.folder, tmp_path / "sinks", ignore=WEIGHTS))
    runtime = make_rig(tmp_path / "sinks").runtime
    assert list(runtime.traits.anchors) == [564, 565, 566, *range(1450, 1500)]
    assert not make_rig(model.folder).runtime.traits.anchors
