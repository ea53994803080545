"""The hidden units of a known checkpoint's feed-forward layers that never fire.

Training left about an eighth of them so far below zero that they add nothing to any sound. They
are found by `python -m benchmarks.models.silent_units`, which also writes their table.
"""

import hashlib
from pathlib import Path

import numpy as np

from earful.kernels.interface import Indices
from earful.models.parakeet.checkpoint import Checkpoint

_TABLES = Path(__file__).parent / "data"
_SAMPLED_VALUES = 64  # of each tensor. Further training would change them.


def table_path(checkpoint: Checkpoint) -> Path:
    """It is named by a digest of the weights, so that no other model is taken for this one."""
    digest = hashlib.sha256()
    for name, _ in checkpoint.dimensions.tensor_shapes():
        digest.update(checkpoint.weights.read_first(name, _SAMPLED_VALUES).tobytes())
    return _TABLES / f"{digest.hexdigest()[:16]}.npz"


def firing_units(checkpoint: Checkpoint) -> dict[str, Indices]:
    """By the name of a feed-forward layer. Empty for a checkpoint that has no table."""
    if not (path := table_path(checkpoint)).exists():
        return {}
    with np.load(path) as table:
        return {name: np.flatnonzero(~is_silent) for name, is_silent in table.items()}
