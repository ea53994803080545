"""The unmodified engine against transformers."""

import numpy as np
import pytest
import torch
from transformers import WhisperForConditionalGeneration, WhisperTokenizer

from earful import Options
from earful.engines.networks.whisper.features import log_mel
from earful.models.store.locate import locate
from earful.models.whisper.from_hugging_face import read_whisper_folder
from earful.window import Window
from harness import spoken
from tests.engine.conftest import token_ids
from tests.engine.oracle import our_logits, their_features


@pytest.fixture(scope="module")
def their_tiny():
    return WhisperForConditionalGeneration.from_pretrained(locate("tiny"))


@pytest.mark.parametrize("mel_bins", [80, 128])
@pytest.mark.parametrize("sample_count", [1, 12345, 479_000, 480_000])
def test_features(mel_bins, sample_count):
    samples = np.resize(spoken.samples("story")[8000:], sample_count)
    expected = their_features(samples, mel_bins)[0].T
    np.testing.assert_allclose(log_mel(samples, mel_bins), expected, atol=2e-4)


def test_real_model_logits_tokens_and_scores(make_rig, their_tiny):
    rig, samples = make_rig("tiny", fold=False), spoken.samples("story")
    features = their_features(samples)
    expected = their_tiny.generate(features, language="en", task="transcribe")[0].tolist()
    (result,) = rig.run(Window(samples))
    assert token_ids(result) == expected

    fed = [50258, 50259, 50359, 50363, *expected]
    with torch.no_grad():
        logits = their_tiny(features, decoder_input_ids=torch.tensor([fed])).logits[0]
    np.testing.assert_allclose(our_logits(rig, samples, fed), logits[1:], atol=2e-3)
    segment = result.segments[0]
    assert segment.no_speech_prob == pytest.approx(logits[0].softmax(0)[50362].item(), rel=1e-2)
    english = logits[0, 50259:50358].softmax(0)[0].item()
    assert result.language_probabilities["en"] == pytest.approx(english, rel=1e-3)
    logits[:, their_tiny.generation_config.suppress_tokens] = logits[:, 50258:] = -torch.inf
    chosen = logits[3:].log_softmax(1)[range(len(expected) + 1), [*expected, 50257]]
    assert segment.avg_logprob == pytest.approx(chosen.mean().item(), abs=2e-3)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"segment_timestamps": True}, {"return_timestamps": True}),
        ({"translate": True}, {"task": "translate"}),
        ({"prompt": "lower case no commas"}, {}),
    ],
    ids=lambda options: next(iter(options), ""),
)
def test_real_model_options(make_rig, their_tiny, ours, theirs):
    samples, tokenizer = spoken.samples("story"), WhisperTokenizer.from_pretrained(locate("tiny"))
    if "prompt" in ours:
        theirs = {"prompt_ids": tokenizer.get_prompt_ids(ours["prompt"], return_tensors="pt")}
    expected = their_tiny.generate(their_features(samples), language="en", **theirs)[0].tolist()
    (result,) = make_rig("tiny", fold=False).run(Window(samples, Options(**ours), language="en"))
    assert token_ids(result) == [token for token in expected if token < 50257]
    if "segment_timestamps" in ours:
        times = [(token - 50364) * 0.02 for token in expected if token >= 50364]
        edges = [min(edge, 9.5) for s in result.segments for edge in (s.start, s.end)]
        assert edges == pytest.approx([min(time, 9.5) for time in times])


def test_beam_search_matches_one_without_caches(make_rig, their_tiny):
    """transformers stops its beams by another rule, so OpenAI's is written out here."""
    samples, width = spoken.samples("train"), 3
    live, ended = [(0.0, [50258, 50259, 50359, 50363])], []
    with torch.no_grad():
        encoded = their_tiny.model.encoder(their_features(samples)).last_hidden_state
        while len(ended) < width:
            fed = torch.tensor([tokens for _, tokens in live])
            states = (encoded.expand(len(live), -1, -1),)
            logits = their_tiny(encoder_outputs=states, decoder_input_ids=fed).logits[:, -1]
            logits[:, their_tiny.generation_config.suppress_tokens] = logits[:, 50258:] = -torch.inf
            if fed.shape[1] == 4:
                logits[:, [220, 50257]] = -torch.inf
            totals = logits.log_softmax(1) + torch.tensor([[total] for total, _ in live])
            parents, live = live, []
            for total, index in zip(*totals.flatten().topk(2 * width), strict=True):
                parent, token = divmod(int(index), logits.shape[1])
                if len(live) < width:
                    (ended if token == 50257 else live).append(
                        (float(total), [*parents[parent][1], token])
                    )
    total, tokens = max(ended, key=lambda beam: beam[0] / (len(beam[1]) - 4))
    (result,) = make_rig("tiny", fold=False).run(Window(samples, Options(beam_size=width)))
    assert token_ids(result) == tokens[4:-1]
    assert result.segments[0].avg_logprob == pytest.approx(total / (len(tokens) - 4), abs=1e-3)


@pytest.mark.parametrize(
    "text", ["Hello, wörld!  It's 3.5%", " 会议は ♪ 🙂\n", "<|endoftext|> <|en|>"]
)
def test_prompts_are_tokenized_as_plain_text(text):
    theirs = WhisperTokenizer.from_pretrained(locate("tiny"))
    ours = read_whisper_folder(locate("tiny")).vocabulary
    assert ours.encode(text) == theirs.encode(
        text, add_special_tokens=False, split_special_tokens=True
    )


def test_derived_suppression_list_is_the_published_one():
    listed, derived = (read_whisper_folder(locate("tiny")).vocabulary for _ in range(2))
    derived.listed_non_speech = None
    assert derived.non_speech == listed.non_speech
