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


def test_a_table_takes_out_its_units_and_fits_only_its_own_weights(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(silent_units, "_TABLES", tmp_path)
    is_silent = np.arange(96) % 3 == 0
    name = f"{LAYER}.linear2.weight"
    muted = with_changed(folder, tmp_path / "muted", name, lambda w: np.multiply(w, ~is_silent, w))
    np.savez(silent_units.table_path(read_parakeet(muted)), **{LAYER: is_silent})
    assert len(silent_units.firing_units(read_parakeet(muted))[LAYER]) == 64
    assert silent_units.firing_units(read_parakeet(folder)) == {}
    samples = spoken.samples("garden")
    ((frames, _),) = Ours(muted, precision="float32", gpu="none").run(samples)
    np.testing.assert_allclose(frames, Oracle(muted).run(samples)[0], atol=1e-3)


@pytest.mark.slow
def test_the_default_checkpoint_has_a_table():
    firing = silent_units.firing_units(read_parakeet(locate("parakeet")))
    assert len(firing) == 48
    assert sum(map(len, firing.values())) < 0.9 * 48 * 4096
