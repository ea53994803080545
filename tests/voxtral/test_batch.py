"""A window's result depends on nothing else that the engine does, or has done."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earful import Options
from earful.engines.networks.llama import Llama
from earful.errors import EngineError
from earful.transcript import Token, text_of
from earful.window import Priority, Window
from harness import spoken
from tests.voxtral.conftest import run, tokens_of

STORY, GARDEN = spoken.samples("story"), spoken.samples("garden")


def guess(samples, stream="call", **options):
    return Window(samples, Options(**options), priority=Priority.PARTIAL, stream=stream)


@pytest.fixture
def fed(monkeypatch):
    """The row and position of everything that goes through a stack of layers, pass by pass."""
    passes, extend = [], Llama.extend

    def noting(self, x, rows, positions, *condition):
        passes.append(("decoder" if condition else "encoder", list(rows), list(positions)))
        return extend(self, x, rows, positions, *condition)

    monkeypatch.setattr(Llama, "extend", noting)
    return passes


@pytest.mark.parametrize("model", ["pausing", "offline"])
def test_any_schedule_gives_the_same_bits(request, model):
    sample, options = request.getfixturevalue(model), Options(max_tokens=20)
    windows = [Window(spoken.samples(name), options) for name in ("garden", "yes", "river")]
    expected = [run(sample.engine("int8", 1), window)[0] for window in windows]
    engine, random = sample.engine("int8", 4), np.random.default_rng(0)
    for _ in range(3):
        waiting, running, found = list(enumerate(windows)), {9}, {}
        engine.admit(9, Window(STORY))
        while len(found) < len(windows):
            if waiting and random.random() < 0.3:
                key, window = waiting.pop(random.integers(len(waiting)))
                engine.admit(key, window)
                running.add(key)
            found |= engine.step([key for key in running if random.random() < 0.7])
            if random.random() < 0.05:
                engine.drop(9)
            found.pop(9, None)
        engine.drop(9)
        assert [found[key] for key in range(len(windows))] == expected


@pytest.fixture(scope="module")
def engines(realtime):
    return realtime.engine("int8", 2), realtime.engine("int8", 1)


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(
            st.integers(1, 40_000), st.booleans(), st.sampled_from("aaab"),
            st.sampled_from([None, None, None, 160]), st.none() | st.integers(0, 6),
            st.sampled_from([1, 1, 1, 0.5]),
        ),
        min_size=2, max_size=6,
    )
)  # fmt: skip
def test_a_stream_gives_what_starting_again_would(engines, sent):
    """Its audio grows, shrinks or changes, and so does its delay. Some windows are dropped."""
    streaming, fresh = engines
    for length, is_guess, stream, delay_ms, dropped_after, gain in sent:
        window = guess(STORY[:length] * np.float32(gain), stream, streaming_delay_ms=delay_ms)
        window = window if is_guess else replace(window, priority=Priority.INTERACTIVE)
        if dropped_after is None:
            fresh.rest()
            assert run(streaming, window) == run(fresh, replace(window, stream=""))
            continue
        streaming.admit(0, window)
        for _ in range(dropped_after):
            streaming.step([0])
        streaming.drop(0)


def test_each_block_of_a_stream_costs_only_its_own_frames(realtime, fed):
    engine, texts = realtime.engine("int8"), []
    for length in range(2560, len(GARDEN), 2560):
        texts.append(text_of(run(engine, guess(GARDEN[:length]))[0].segments))
        run(engine, Window(spoken.samples("yes")))  # another client
    (final,) = run(engine, Window(GARDEN, stream="call"))
    assert texts[-1] and all(text_of(final.segments).startswith(text) for text in texts)
    positions = 32 + -(-len(GARDEN) // 1280) + 16
    for stack, count in (("encoder", 4 * positions), ("decoder", positions)):
        own = [
            (at, position)
            for at, (name, rows, fed_positions) in enumerate(fed)
            for row, position in zip(rows, fed_positions, strict=True)
            if (name, row) == (stack, 0)
        ]
        # A pass also feeds the decoder's guesses, which come again if they were wrong.
        assert {position for _, position in own} == set(range(count))
        assert len(own) <= (count if stack == "encoder" else 6 * count)
        assert len({at for at, _ in own}) <= positions - 32


def test_whole_windows_share_one_row_of_the_encoder_and_its_silence(realtime, fed):
    engine = realtime.engine("int8")
    run(engine, Window(STORY), Window(GARDEN), Window(STORY), Window(GARDEN))
    encoded = [(rows, positions) for name, rows, positions in fed if name == "encoder"]
    assert {row for rows, _ in encoded for row in rows} <= {0, 1}
    assert sum(positions.count(0) for _, positions in encoded) <= 2
    assert max(len(rows) for _, rows, _ in fed) <= 144


def test_a_recording_is_not_remembered(realtime, fed):
    engine = realtime.engine("int8", 1)
    run(engine, Window(GARDEN))
    fed.clear()
    run(engine, Window(GARDEN))
    assert [
        min(at for name, _, own in fed if name == stack for at in own)
        for stack in ("encoder", "decoder")
    ] == [124, 31]


@pytest.mark.parametrize("supplier", ["int8", "torch"])
def test_audio_that_is_not_a_number_fails_alone(realtime, supplier):
    engine, outcomes = realtime.engine(supplier), {}
    (expected,) = run(engine, Window(GARDEN))
    engine.admit(0, Window(np.full(9000, np.nan, np.float32)))
    engine.admit(1, Window(GARDEN))
    while len(outcomes) < 2:
        outcomes |= engine.step([0, 1])
    assert isinstance(outcomes[0], EngineError)
    for result in (outcomes[1], *run(engine, Window(GARDEN))):
        assert text_of(result.segments) == text_of(expected.segments)


def test_max_tokens_stops_early_and_reports_no_lost_speech(realtime):
    window = Window(STORY, Options(max_tokens=20), speech=((0, len(STORY) / 16000),))
    (result,) = run(realtime.engine("int8"), window)
    assert (len(tokens_of(result)), result.gaps) == (21, ())


@pytest.mark.parametrize(
    ("said", "text", "ending", "reasons"),
    [
        ([5, 6, 2], " w5 w6", "complete", []),
        ([2], "", "complete", []),
        ([9, *[5, 6] * 16], " w9 w5 w6", "unfinished", ["the model only repeated itself"]),
        (range(3, 451), "".join(f" w{n}" for n in range(3, 451)), "unfinished", []),
    ],
)
def test_3b_says_how_it_ended(offline, said, text, ending, reasons):
    written = [Token(n, b"" if n == 2 else f" w{n}".encode(), -0.1) for n in said]
    result = offline.engine("numpy", 1)._variant.result(Window(GARDEN), written)
    assert (text_of(result.segments), result.ending) == (text, ending)
    assert [span.reason for span in result.dropped] == reasons
