"""Gives each stretch to a speaker, names the known ones, and joins the stretches into turns."""

import itertools
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earful.host.products import dots
from earful.speakers.clusters import find_centres, narrow_band_share, shared_cosine
from earful.speakers.stretches import Stretch
from earful.window import Floats

# The cosine at which a reference names a voice, in a wide and in a narrow band recording. Strangers
# sound more alike if both are on a telephone. A voice sounds less like itself if only one side is.
_WIDE_REFERENCE_COSINES, _NARROW_REFERENCE_COSINES = (0.5, 0.4), (0.4, 0.72)
_LONGEST_GAP_S = 0.5  # within one turn
# What the same voice says nearby counts this much beside a stretch's own sound, second for second.
_NEIGHBOUR_WEIGHT, _NEIGHBOUR_REACH_S = 0.25, 2.0
# Taken off the cosine to a speaker who already has another of the view's voices. It decides for a
# word that is too short to embed well.
_OTHER_VOICE_PENALTY = 0.2
_IMPOSSIBLE_PENALTY = 2.0  # nobody talks over themselves


class VoiceTurn(NamedTuple):
    start: float
    end: float
    speaker: int


class KnownVoice(NamedTuple):
    name: str
    embedding: Floats
    is_narrow_band: bool
    extra_cosine: float = 0.0  # that a match needs

    def least_cosine(self, narrow_share: float) -> float:
        """For a match in a recording of which this share is narrow band."""
        cosines = _NARROW_REFERENCE_COSINES if self.is_narrow_band else _WIDE_REFERENCE_COSINES
        return float(np.interp(narrow_share, (0, 1), cosines)) + self.extra_cosine


@dataclass(frozen=True)
class Voices:
    """Who speaks when in a whole recording."""

    turns: tuple[VoiceTurn, ...] = ()  # in the order of their starts
    names: tuple[str | None, ...] = ()  # of each speaker, if known
    absent: tuple[str, ...] = ()  # known names that nobody has, and that no letter may be


def find_voices(
    stretches: Sequence[Stretch], least: int, most: int | None, known: Sequence[KnownVoice] = ()
) -> Generator[None, None, Voices]:
    """It yields where the caller may pause."""
    if not stretches:
        return Voices()
    speakers, names = yield from find_speakers(stretches, least, most, known)
    turns = [VoiceTurn(s.start, s.end, who) for s, who in zip(stretches, speakers, strict=True)]
    absent = tuple(voice.name for voice in known if voice.name not in names)
    return Voices(_joined(turns), names, absent)


def find_speakers(
    stretches: Sequence[Stretch], least: int, most: int | None, known: Sequence[KnownVoice]
) -> Generator[None, None, tuple[list[int], tuple[str | None, ...]]]:
    """Each stretch's speaker, and each speaker's name if it is known."""
    centres = yield from find_centres(stretches, least, most)
    speakers: list[int] = []
    shared = shared_cosine(stretches)
    for _, view in itertools.groupby(stretches, lambda each: each.view):
        speakers += _assigned(list(view), centres, shared)
        yield
    _hear_at_least(least, speakers, stretches, centres)
    return speakers, _names(centres, known, narrow_band_share(stretches))


def _assigned(view: list[Stretch], centres: Floats, shared: float) -> list[int]:
    """The speaker of each stretch. The clearest ones choose first.

    The cosine `shared` is taken out, since it would shrink the scores beside the penalties.
    """
    scores = (dots(_with_neighbours(view), centres) - shared) / (1 - shared)
    chosen: dict[Stretch, int] = {}
    for index in np.argsort(-scores.max(axis=1)):
        stretch, penalties = view[index], np.zeros(len(centres))
        for other, speaker in chosen.items():
            if other.voice != stretch.voice:
                overlap_s = min(other.end, stretch.end) - max(other.start, stretch.start)
                is_at_once = overlap_s > (stretch.end - stretch.start) / 2
                penalty = _IMPOSSIBLE_PENALTY if is_at_once else _OTHER_VOICE_PENALTY
                penalties[speaker] = max(penalties[speaker], penalty)
        chosen[stretch] = int((scores[index] - penalties).argmax())
    return [chosen[each] for each in view]


def _hear_at_least(
    least: int, speakers: list[int], stretches: Sequence[Stretch], centres: Floats
) -> None:
    """While too few speak, one who got no stretch takes the best fit that another can spare."""
    while (counts := np.bincount(speakers, minlength=len(centres))).min() == 0:
        if np.count_nonzero(counts) >= min(least, len(stretches)):
            return
        silent = int(counts.argmin())
        fits = dots(np.stack([each.embedding for each in stretches]), centres[[silent]])[:, 0]
        speakers[np.where(counts[speakers] > 1, fits, -np.inf).argmax()] = silent


def _with_neighbours(view: list[Stretch]) -> Floats:
    """Each embedding, drawn toward its neighbours': the shorter the stretch, the further."""
    seconds = np.array([each.weight_s for each in view])
    middles_s = np.array([(each.start + each.end) / 2 for each in view])
    voices = np.array([each.voice for each in view])
    nearness = np.exp(-np.abs(middles_s - middles_s[:, None]) / _NEIGHBOUR_REACH_S)
    weights = _NEIGHBOUR_WEIGHT * nearness * seconds * (voices == voices[:, None])
    np.fill_diagonal(weights, seconds)
    weights /= weights.sum(axis=1, keepdims=True)
    return dots(weights.astype(np.float32), np.stack([each.embedding for each in view], axis=1))


def _joined(turns: list[VoiceTurn]) -> tuple[VoiceTurn, ...]:
    joined: list[VoiceTurn] = []
    latest: dict[int, int] = {}  # by speaker, an index into `joined`
    for turn in sorted(turns):
        index = latest.get(turn.speaker)
        if index is not None and turn.start - joined[index].end < _LONGEST_GAP_S:
            joined[index] = joined[index]._replace(end=max(turn.end, joined[index].end))
        else:
            latest[turn.speaker] = len(joined)
            joined.append(turn)
    return tuple(joined)


def _names(
    centres: Floats, known: Sequence[KnownVoice], narrow_share: float
) -> tuple[str | None, ...]:
    """Each reference names at most one speaker, and the closest matches are made first."""
    names: list[str | None] = [None] * len(centres)
    if known:
        least = [each.least_cosine(narrow_share) for each in known]
        margins = dots(centres, np.stack([each.embedding for each in known])) - np.array(least)
        while margins.max() >= 0:
            speaker, reference = divmod(int(margins.argmax()), len(known))
            names[speaker] = known[reference].name
            margins[speaker] = margins[:, reference] = -1
    return tuple(names)
