"""The synthesized clips in tests/clips.

Each clip is named after a word that only it contains, its landmark. The landmarks in a transcript
show which clips were heard. The exception is `story`, whose landmark is "farmer".
"""

import functools
import json
import re
from pathlib import Path

import numpy as np

from harness.audio import read_samples, silence

FOLDER = Path(__file__).parents[1] / "tests" / "clips"
_FILES = json.loads((FOLDER / "sentences.json").read_text())
TEXTS = {Path(file).stem: text for file, text in _FILES.items()}
PATHS = {Path(file).stem: FOLDER / file for file in _FILES}
SENTENCES = ["garden", "train", "letter", "kitchen", "river", "doctor"]


@functools.cache
def samples(name):
    return read_samples(PATHS[name])


def in_a_row(names, pause_s=0.5):
    return np.concatenate([part for name in names for part in (samples(name), silence(pause_s))])


def landmarks_in(text):
    """The names of the clips heard in `text`, in order."""
    words = re.findall(r"[a-z]+", text.lower().replace("farmer", "story"))
    return [word for word in words if word in TEXTS]
