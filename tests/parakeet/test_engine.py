"""The running batch, and checkpoints that cannot be used."""

import gc
import json
import random
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from earful import Transcriber
from earful.engines.families import load_model
from earful.errors import EngineError, ModelError
from earful.request.options import Options
from earful.request.settings import EngineSettings
from earful.window import Priority, Window, WindowResult
from harness import spoken
from tests import programs
from tests.parakeet.checkpoints import save_random_parakeet


@pytest.fixture(scope="module")
def model(folder):
    return load_model(str(folder), EngineSettings(threads=2, gpu="none"))


def window_of(samples, **options):
    speech = ((0.0, len(samples) / 16000),)
    return Window(samples, Options(word_timestamps=True, **options), speech=speech)


def finish(engine, keys):
    outcomes = {}
    while waiting := [key for key in keys if key not in outcomes]:
        outcomes |= engine.step(waiting)
    return outcomes


def alone(engine, window):
    engine.admit(0, window)
    return finish(engine, [0])[0]


def test_a_result_has_the_same_bits_whatever_joins_pauses_or_leaves(model):
    windows = [window_of(spoken.samples(name)) for name in spoken.SENTENCES]
    windows += [window_of(spoken.samples("story"), keywords=["morning house", "waters"])]
    engine = model.new_engine(0)
    expected = [alone(engine, window) for window in windows]
    assert all(result.segments for result in expected)
    admitted = weakref.WeakSet()
    for chance in map(random.Random, range(5)):
        waiting, running, found = list(range(len(windows))), [], {}
        victim = chance.choice(waiting)
        while waiting or running:
            for _ in range(min(len(waiting), chance.choice([0, 0, 1, 3]))):
                running.append(waiting.pop(chance.randrange(len(waiting))))
                admitted.add(own := replace(windows[running[-1]]))
                engine.admit(running[-1], own)
                del own
            found |= engine.step([key for key in running if chance.random() < 0.7])
            running = [key for key in running if key not in found]
            if victim in running and chance.random() < 0.4:
                engine.drop(victim)
                running.remove(victim)
        assert found == {key: expected[key] for key in found}
        assert found.keys() >= set(range(len(windows))) - {victim}
        engine.rest()
        gc.collect()
        assert not admitted


def test_short_windows_share_their_steps_and_a_long_one_takes_many(model):
    def steps(*clips):
        engine, count, left = model.new_engine(0), 0, len(clips)
        for key, samples in enumerate(clips):
            engine.admit(key, window_of(samples))
        while left:
            left, count = left - len(engine.step(range(len(clips)))), count + 1
        return count

    short = spoken.samples("garden")
    assert steps(short, short, short) == steps(short)
    assert steps(np.resize(short, 30 * 16000)) > steps(short) + 5


def test_only_a_backlog_of_bulk_windows_holds_a_search_back(model):
    def steps_to_first_result(count, priority):
        engine = model.new_engine(0)
        for key in range(count):
            engine.admit(key, replace(window_of(long), priority=priority))
        steps, outcomes = 0, {}
        while not outcomes:
            steps, outcomes = steps + 1, engine.step(range(count))
        assert list(outcomes.values()) == [expected] * len(outcomes)
        return steps

    long = np.resize(spoken.samples("garden"), 16 * 16000)  # two do not fit one stack
    expected = alone(model.new_engine(0), window_of(long))
    at_once = steps_to_first_result(1, Priority.BULK)
    assert steps_to_first_result(2, Priority.BULK) == at_once
    assert steps_to_first_result(4, Priority.BULK) > at_once
    at_once = steps_to_first_result(1, Priority.INTERACTIVE)
    assert steps_to_first_result(4, Priority.INTERACTIVE) == at_once


@pytest.mark.parametrize("count", [0, 1, 319, 320, 1281])
def test_a_sliver_of_audio_gets_a_result(model, count):
    samples = spoken.samples("garden")[8000:][:count]
    assert isinstance(alone(model.new_engine(0), window_of(samples)), WindowResult)


def test_a_window_that_fails_leaves_its_neighbour_whole(model):
    engine, good = model.new_engine(0), window_of(spoken.samples("garden"))
    engine.admit(1, window_of(np.full(16000, np.nan, np.float32)))
    engine.admit(2, good)
    outcomes = finish(engine, [1, 2])
    assert isinstance(outcomes[1], EngineError)
    assert outcomes[2] == alone(engine, good)


def test_an_english_model_knows_only_english(tmp_path):
    folder = save_random_parakeet(tmp_path, is_like_older_models=True)
    with Transcriber(folder, gpu="none") as transcriber:
        assert transcriber.transcribe(spoken.PATHS["garden"]).language == "en"
        with pytest.raises(Exception, match="does not know language 'de'"):
            transcriber.transcribe(spoken.PATHS["garden"], language="de")


def edit_config(encoder=None, **changes):
    def edit(folder):
        config = json.loads((folder / "config.json").read_text()) | changes
        config["encoder_config"] |= encoder or {}
        (folder / "config.json").write_text(json.dumps(config))

    return edit


def spoil_a_tensor(folder):
    tensors = load_file(folder / "model.safetensors")
    tensors["joint.head.bias"][3] = np.inf
    save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (edit_config(model_type="parakeet_ctc"), "'parakeet_ctc'.*parakeet_tdt"),
        (edit_config({"num_hidden_layers": 10**9}), "lacks the tensor encoder.layers.2"),
        (edit_config({"intermediate_size": 97}), r"has shape \(96, 64\), not \(97, 64\)"),
        (edit_config({"hidden_size": "64"}), "hidden_size"),
        (edit_config({"subsampling_factor": 4}), "subsampling_factor is not 8"),
        (edit_config(durations=[1, -1]), "durations"),
        (edit_config(blank_token_id=99), "does not hold the model's"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (spoil_a_tensor, "joint.head.bias holds values that are not numbers"),
    ],
)
def test_a_bad_checkpoint_is_refused_with_its_cause(folder, tmp_path, damage, cause):
    copy = shutil.copytree(folder, tmp_path / "copy")
    damage(copy)
    with pytest.raises(ModelError, match=cause):
        load_model(str(copy), EngineSettings(gpu="none"))


def test_what_needs_a_gguf_file_says_so(folder, tmp_path):
    with pytest.raises(ModelError, match="only from a GGUF file"):
        load_model(str(folder), EngineSettings(engine="gguf"))
    done = programs.earful("quantize", folder, tmp_path / "out.gguf", "--type", "Q8_0")
    assert (done.returncode, "only Whisper and Voxtral" in done.stderr) == (2, True)
