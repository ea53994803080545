"""Windows that share a batch must not affect each other."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from earful import Options
from earful.window import Window
from harness import spoken
from tests.engine.conftest import Rig, text_of, token_ids


def mixed_windows():
    return [
        Window(spoken.samples("story"), Options(segment_timestamps=True)),
        Window(spoken.samples("yes")),
        Window(spoken.samples("river"), Options(temperature_inc=0), language="de"),
        Window(spoken.samples("doctor"), Options(prompt="lower case " * 20, translate=True)),
        Window(spoken.samples("letter"), Options(temperature=0.6, best_of=2)),
        Window(spoken.samples("kitchen"), Options(beam_size=3, word_timestamps=True)),
    ]


@pytest.mark.parametrize(
    ("runtime", "precision"), [("cpu", "int8"), ("cpu", "float32"), ("torch", "float32")]
)
def test_same_tokens_alone_and_joining_a_running_batch(runtime, precision):
    rig, windows = Rig(runtime, "tiny", precision), mixed_windows()
    alone = [rig.run(window)[0] for window in windows]
    together = {}
    for key, window in enumerate(windows):
        rig.engine.admit(key, pickle.loads(pickle.dumps(window)))
        for step in range(rig.encoding_steps + 3):  # some windows sit out each step
            together |= rig.engine.step([k for k in range(key + 1) if (k + step) % 5])
    rest = [key for key in range(len(windows)) if key not in together]
    together |= dict(zip(rest, rig.finish(rest), strict=True))
    assert len(rest) > 2
    assert [token_ids(together[key]) for key in sorted(together)] == list(map(token_ids, alone))
    assert all(map(token_ids, alone))
    if precision == "int8":  # the kernels give the same bits, so every score and time is equal too
        assert [together[key] for key in sorted(together)] == alone


def test_a_dropped_window_frees_its_row(make_rig):
    rig = make_rig("tiny")
    for key in range(100, 100 + rig.engine.capacity):
        rig.engine.admit(key, Window(spoken.samples("river")))
    for _ in range(rig.encoding_steps + 4):
        assert rig.engine.step([100]) == {}
    rig.engine.drop(100)
    assert rig.engine.step([100]) == {}
    assert spoken.landmarks_in(text_of(rig.run(Window(spoken.samples("garden")))[0])) == ["garden"]
    for key in range(101, 100 + rig.engine.capacity):
        rig.engine.drop(key)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("runtime", "precision"), [("cpu", "int8"), ("cpu", "float32"), ("torch", "float32")]
)
def test_a_broken_window_fails_alone(runtime, precision):
    rig, good = Rig(runtime, "tiny", precision), Window(spoken.samples("garden"))
    not_numbers = Window(np.full(80_000, np.nan, np.float32))
    outcomes = rig.run(good, not_numbers, replace(good, language="klingon"), good)
    assert [isinstance(outcome, Exception) for outcome in outcomes] == [False, True, True, False]
    assert spoken.landmarks_in(text_of(outcomes[0]) + text_of(outcomes[3])) == ["garden"] * 2
    assert "garden" in text_of(rig.run(good, good)[1])  # in the row that held them


def test_folding_keeps_language_silence_and_word_times(make_rig):
    window = Window(spoken.samples("story"), Options(word_timestamps=True))
    (whole,), (folded,) = (make_rig("tiny", fold=fold).run(window) for fold in (False, True))
    assert token_ids(folded) == token_ids(whole)
    assert folded.language_probabilities["en"] == pytest.approx(
        whole.language_probabilities["en"], abs=0.01
    )
    assert folded.segments[0].no_speech_prob == pytest.approx(
        whole.segments[0].no_speech_prob, abs=0.02
    )
    starts = [
        [word.start for s in result.segments for word in s.words] for result in (whole, folded)
    ]
    assert len(starts[0]) == 30
    assert starts[1] == pytest.approx(starts[0], abs=0.1)
