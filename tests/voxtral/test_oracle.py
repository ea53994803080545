"""Our Voxtral engine against transformers, on random weights."""

import numpy as np
import pytest
import torch
import transformers

from earful import Options
from earful.window import Window
from harness import spoken
from tests.voxtral.conftest import Sample, run, tokens_of
from tests.voxtral.random_models import CONTROLS, PADDING, oracle_logits

GARDEN, RIVER = spoken.samples("garden"), spoken.samples("river")


def shortfalls(logits, tokens):
    """How far each token is below the oracle's best, in standard deviations of the logits."""
    return (logits.max(1) - logits[range(len(tokens)), [t.id for t in tokens]]) / logits.std()


def assert_same(logits, tokens):
    assert len({token.id for token in tokens}) > 8
    assert shortfalls(logits, tokens).max() < 1e-3  # only a near tie may go the other way
    logprobs = torch.tensor(logits).log_softmax(1).amax(1)
    np.testing.assert_allclose([token.logprob for token in tokens], logprobs, atol=5e-4)


@pytest.mark.parametrize("supplier", ["numpy", "torch"])
def test_realtime_windows_with_different_delays_share_a_batch(realtime, supplier):
    cases = [(GARDEN, None, 6), (RIVER, 150, 2), (RIVER[:30_001], 9000, 30)]
    windows = [Window(samples, Options(streaming_delay_ms=ms)) for samples, ms, _ in cases]
    results = run(realtime.engine(supplier), *windows)
    for (samples, _, delay), tokens in zip(cases, map(tokens_of, results), strict=True):
        said = [token.id for token in tokens]
        assert_same(oracle_logits(realtime.oracle, samples, said, delay), tokens)


def test_guessing_padding_keeps_the_tokens_and_positions_of_generate(pausing, monkeypatch):
    padded = np.pad(GARDEN, (32 * 1280, -len(GARDEN) % 1280 + 17 * 1280))
    extract = transformers.VoxtralRealtimeFeatureExtractor()
    features = extract(padded, sampling_rate=16000, return_tensors="pt").input_features
    prompt = torch.tensor([[1, *[PADDING] * 38]])
    theirs = pausing.oracle.generate(
        input_ids=prompt, input_features=features, num_delay_tokens=6, do_sample=False
    )[0, 39:].tolist()
    engine, passes = pausing.engine("numpy"), []
    step = engine._decoder.step
    monkeypatch.setattr(engine._decoder, "step", lambda own: passes.append(step(own)))
    (result,) = run(engine, Window(GARDEN))
    words = [(at, token) for at, token in enumerate(theirs) if token != PADDING]
    assert 10 < len(words) < len(theirs) - 10
    assert [token.id for token in tokens_of(result)] == [token for _, token in words]
    ends_s = [word.end for segment in result.segments for word in segment.words]
    assert ends_s == pytest.approx(
        [min(0.08 * at, len(GARDEN) / 16000) for at, _ in words], abs=1e-3
    )
    assert len(passes) < len(theirs) - 8


@pytest.mark.parametrize("supplier", ["numpy", "torch"])
def test_3b_takes_a_language_and_translates(offline, supplier):
    def spelt(text):
        return [CONTROLS + byte for byte in text]

    brief = Options(max_tokens=30)
    cases = {
        Window(GARDEN, brief): [4, 34],
        Window(RIVER, brief, language="de"): [4, *spelt(b"lang:de"), 34],
        Window(RIVER, Options(max_tokens=30, translate=True), language="de"): [
            *spelt(b"Translate this to English."), 4,
        ],
    }  # fmt: skip
    results = run(offline.engine(supplier), *cases)
    for (window, task), tokens in zip(cases.items(), map(tokens_of, results), strict=True):
        said = [token.id for token in tokens]
        assert len(said) == 31
        assert_same(oracle_logits(offline.oracle, window.samples, said, task=task), tokens)


def assert_close(sample, supplier, most):
    limit = 0 if sample.oracle.config.model_type != "voxtral" else 30
    (result,) = run(
        sample.engine(supplier), Window(GARDEN, Options(max_tokens=limit), language="en")
    )
    tokens = tokens_of(result)
    said = [token.id for token in tokens]
    found = shortfalls(oracle_logits(sample.oracle, GARDEN, said), tokens)
    print(
        f"{np.sum(found == 0)} of {len(found)} tokens agree; the worst is {found.max():.3f} short"
    )
    assert len(set(said)) > 15
    assert np.mean(found == 0) > 0.75
    assert found.max() < most


@pytest.mark.parametrize("model", ["realtime", "offline"])
@pytest.mark.parametrize(("supplier", "most"), [("int8", 0.3), ("half", 0.05)])
def test_lower_precisions_follow_the_oracle(request, model, supplier, most):
    assert_close(request.getfixturevalue(model), supplier, most)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "encoder", "hidden"),
    [
        ("voxtral_realtime", {"num_attention_heads": 32, "head_dim": 64}, 9216),
        ("voxtral", {"num_attention_heads": 20}, 8192),
    ],
)
def test_two_layers_of_full_width_follow_the_oracle(tmp_path, kind, encoder, hidden):
    decoder = {
        "hidden_size": 3072, "intermediate_size": hidden, "num_attention_heads": 32,
        "num_key_value_heads": 8, "head_dim": 128,
    }  # fmt: skip
    sample = Sample.written(tmp_path, kind, width=1280, audio_sizes=encoder, text_sizes=decoder)
    assert_close(sample, "int8", 0.3)
