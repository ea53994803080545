"""Gives each stretch to a speaker, names the known ones, and joins the stretches into turns."""

import itertools
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earful.speakers.clusters import dots, find_centres
from earful.speakers.stretches import Stretch
from earful.window import Floats

_KNOWN_COSINE = 0.5
_LONGEST_GAP_S = 0.5  # within one turn
# Taken off the cosine to a speaker who already has another of the view's voices. It decides for a
# word that is too short to embed well.
_OTHER_VOICE_PENALTY = 0.1
_IMPOSSIBLE_PENALTY = 2.0  # nobody talks over themselves


class VoiceTurn(NamedTuple):
    start: float
    end: float
    speaker: int


class KnownVoice(NamedTuple):
    name: str
    embedding: Floats


@dataclass(frozen=True)
class Voices:
    """Who speaks when in a whole recording."""

    turns: tuple[VoiceTurn, ...] = ()  # in the order of their starts
    names: tuple[str | None, ...] = ()  # of each speaker, if known


def find_voices(
    stretches: Sequence[Stretch], least: int, most: int | None, known: Sequence[KnownVoice] = ()
) -> Generator[None, None, Voices]:
    """It yields where the caller may pause."""
    if not stretches:
        return Voices()
    centres = yield from find_centres(stretches, least, most)
    turns: list[VoiceTurn] = []
    for _, view in itertools.groupby(stretches, lambda each: each.view):
        turns += _assigned(list(view), centres)
        yield
    return Voices(_joined(turns), _names(centres, known))


def _assigned(view: list[Stretch], centres: Floats) -> list[VoiceTurn]:
    """The clearest stretches choose their speakers first."""
    scores = dots(np.stack([each.embedding for each in view]), centres)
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
    return [VoiceTurn(each.start, each.end, speaker) for each, speaker in chosen.items()]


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


def _names(centres: Floats, known: Sequence[KnownVoice]) -> tuple[str | None, ...]:
    """Each reference names at most one speaker, and the closest matches are made first."""
    names: list[str | None] = [None] * len(centres)
    if known:
        cosines = dots(centres, np.stack([each.embedding for each in known]))
        while cosines.max() >= _KNOWN_COSINE:
            speaker, reference = divmod(int(cosines.argmax()), len(known))
            names[speaker] = known[reference].name
            cosines[speaker] = cosines[:, reference] = -1
    return tuple(names)
