"""Tells voices apart while they are spoken, and keeps their labels for the whole session.

Each part's stretches are grouped together with a bounded memory of earlier ones, just as those of
a file are. A group takes the label that most of its remembered speech has.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from earful.host.steps import result_of
from earful.live.frames import Excerpt
from earful.pipeline.readers import voice_readers
from earful.pipeline.settling import SpeakerPlan
from earful.pools.base import Account
from earful.request.settings import EngineSettings
from earful.speakers.loading import open_voice_models
from earful.speakers.references import embed_reference
from earful.speakers.stretches import Stretch, StretchFinder
from earful.speakers.turns import KnownVoice, Voices, VoiceTurn, find_speakers
from earful.speakers.words import Labeller, letters

T = TypeVar("T")

_STRETCHES_A_VOICE = 30
_MOST_VOICES = 16  # beyond it, the one that has been silent for longest is forgotten


class LiveSpeakers:
    def __init__(self, settings: EngineSettings, account: Account) -> None:
        self._settings, self._account = settings, account
        self._plan: SpeakerPlan | None = None
        self._known: list[KnownVoice] = []
        self._remembered: dict[str, deque[Stretch]] = {}  # by label; the latest to speak is last
        self._letters = letters()
        self._lock = asyncio.Lock()

    async def follow(self, plan: SpeakerPlan) -> None:
        """Raises if the server has no models for voices, or if a reference is of no use."""
        if plan != self._plan:
            path = self._settings.speaker_model
            self._models = await self._computed(lambda: open_voice_models(path, False))
            embeddings = [embed_reference(*each, self._models) for each in plan.references]
            self._known = [await self._computed(partial(result_of, each)) for each in embeddings]
            self._plan = plan

    async def labeller_for(self, excerpt: Excerpt) -> Labeller:
        async with self._lock:
            return Labeller(await self._computed(lambda: self._voices_in(excerpt)))

    def _voices_in(self, excerpt: Excerpt) -> Voices:
        window, models = excerpt.window, self._models
        finder = StretchFinder(models.segmenter, models.embedder, window.offset_s)
        result_of(finder.push(window.samples))
        stretches = result_of(finder.finish())
        # The views of different parts must not be taken for one.
        first_view = round(1000 * window.offset_s)
        new = [replace(each, view=first_view + each.view) for each in stretches]
        if not new:  # too short a sound for the model, so it goes to whoever spoke last
            return Voices((), (next(reversed(self._remembered), None),))
        labels = self._labels_of(new)
        for stretch, label in zip(new, labels, strict=True):
            self._remembered[label] = self._remembered.pop(label, deque(maxlen=_STRETCHES_A_VOICE))
            self._remembered[label].append(stretch)
        while len(self._remembered) > _MOST_VOICES:
            del self._remembered[next(iter(self._remembered))]
        names = tuple(dict.fromkeys(labels))
        turns = (
            VoiceTurn(*excerpt.span_in_stream(each.start, each.end), names.index(label))
            for each, label in zip(new, labels, strict=True)
        )
        return Voices(tuple(sorted(turns)), names)

    def _labels_of(self, new: list[Stretch]) -> list[str]:
        assert self._plan
        earlier = {each: label for label, own in self._remembered.items() for each in own}
        stretches = sorted([*earlier, *new], key=lambda each: each.view)
        groups, names = result_of(find_speakers(stretches, 1, self._plan.most, self._known))
        group_of = dict(zip(stretches, groups, strict=True))
        shared_s: defaultdict[tuple[int, str], float] = defaultdict(float)
        for stretch, label in earlier.items():
            shared_s[group_of[stretch], label] += stretch.weight_s
        labels = {group: name for group, name in enumerate(names) if name}
        for group, label in sorted(shared_s, key=shared_s.__getitem__, reverse=True):
            if group not in labels and label not in labels.values():
                labels[group] = label
        for group in (group_of[each] for each in new):
            if group not in labels:
                taken = {voice.name for voice in self._known}
                labels[group] = next(each for each in self._letters if each not in taken)
        return [labels[group_of[each]] for each in new]

    async def _computed(self, work: Callable[[], T]) -> T:
        began_s = time.monotonic()
        try:
            return await asyncio.wrap_future(
                voice_readers.submit(work, client=self._account.client)
            )
        finally:
            self._account.compute_s += time.monotonic() - began_s
