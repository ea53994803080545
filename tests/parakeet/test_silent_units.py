"""Units that never fire are left out of the checkpoint that their table is for, and no other."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from earful.engines.parakeet import silent_units
from earful.models.parakeet.checkpoint import read_parakeet
from earful.models.store.locate import locate
from harness import spoken
from harness.models.parakeet_oracle import Oracle, Ours

LAYER = "encoder.layers.1.feed_forward2"


def with_changed(folder, copy, name, change):
    tensors = load_file(shutil.copytree(folder, copy) / "model.safetensors")
    change(tensors[name])
    save_file(tensors, copy / "model.safetensors")
    return copy


def test_a_table_prunes_only_its_own_weights_and_only_in_8_bits(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(silent_units, "_TABLES", tmp_path)
    is_silent = np.arange(96) % 3 == 0
    name = f"{LAYER}.linear2.weight"
    loud = with_changed(folder, tmp_path / "loud", name, lambda w: np.multiply(w, 30, w))
    muted = with_changed(loud, tmp_path / "muted", name, lambda w: np.multiply(w, ~is_silent, w))
    np.savez(silent_units.table_path(read_parakeet(loud)), **{LAYER: is_silent})
    assert len(silent_units.firing_units(read_parakeet(loud))[LAYER]) == 64
    assert silent_units.firing_units(read_parakeet(folder)) == {}
    samples = spoken.samples("garden")
    whole, pruned = (Oracle(each).run(samples)[0] for each in (loud, muted))
    ((exact, _),) = Ours(loud, precision="float32", gpu="none").run(samples)
    np.testing.assert_allclose(exact, whole, atol=1e-3)
    ((rounded, _),) = Ours(loud, gpu="none").run(samples)
    assert np.linalg.norm(rounded - pruned) < 0.25 * np.linalg.norm(rounded - whole)


@pytest.mark.slow
def test_the_default_checkpoint_has_a_table():
    firing = silent_units.firing_units(read_parakeet(locate("parakeet")))
    assert len(firing) == 48
    assert sum(map(len, firing.values())) < 0.9 * 48 * 4096
