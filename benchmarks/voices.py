"""With 16 known voices in a folder: how many get their own name, and how many strangers get one.

python -m benchmarks.voices
"""

import argparse
import asyncio
import io
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import earful
from benchmarks.common.measure import exit_if_missed, expect, report
from earful.pipeline.settling import SpeakerPlan
from earful.pipeline.survey import Survey
from earful.pools.base import Account
from earful.request.settings import EngineSettings
from harness import corpus
from harness.audio import RATE, silence, wav
from harness.models.voice_model import embedding_model

_KNOWN, _SAMPLE_S, _TURN_S, _RECORDINGS = 16, 10, 12, 10


async def _voices(audio, settings):
    plan = SpeakerPlan(None, True, 1, None, ())
    survey = Survey(io.BytesIO(audio), earful.Options(), plan, settings, Account())
    await survey.prepare(may_download=True)
    return await survey.voices()


def _names_given(speech, settings):
    """For each reader, the name that most of their speech gets, and every name that any gets."""
    turns = [np.append(samples, silence(0.3)) for samples in speech.values()]
    voices = asyncio.run(_voices(wav(*turns), settings))
    edges_s = np.cumsum([0, *map(len, turns)]) / RATE
    for reader, start_s, end_s in zip(speech, edges_s, edges_s[1:], strict=False):
        heard_s = Counter()
        for turn in voices.turns:
            heard_s[voices.names[turn.speaker]] += max(
                0, min(end_s, turn.end) - max(start_s, turn.start)
            )
        yield reader, heard_s


def main(speaker_model):
    clips = defaultdict(list)
    for clip in corpus.clips("clips"):
        clips[clip.path.stem.partition("-")[0]].append(clip)
    readers = sorted(clips, key=lambda reader: -sum(clip.seconds for clip in clips[reader]))
    known, speech, heard = readers[:_KNOWN], {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for reader in readers:
            own = clips[reader]
            if reader in known:  # the sample and the test share no utterance
                sample, own = corpus.joined_samples(own[: len(own) // 2]), own[len(own) // 2 :]
                Path(folder, f"{reader}.wav").write_bytes(wav(sample[: _SAMPLE_S * RATE]))
            speech[reader] = corpus.joined_samples(own)[: _TURN_S * RATE]
        settings = EngineSettings(speaker_model=speaker_model, voices=folder)
        for first in range(_RECORDINGS):
            heard.update(
                _names_given({r: speech[r] for r in readers[first::_RECORDINGS]}, settings)
            )
    named = sum(heard[reader].most_common(1)[0][0] == reader for reader in known)
    strangers = [heard[reader] for reader in readers[_KNOWN:]]
    misnamed = sum(each.most_common(1)[0][0] is not None for each in strangers)
    misnamed_s = sum(each.total() - each[None] for each in strangers)
    report("known speakers who get their own name", f"{named} of {_KNOWN}")
    report("strangers who get a known name", f"{misnamed} of {len(strangers)}")
    total_s = sum(each.total() for each in strangers)
    report("strangers' speech under a known name", f"{misnamed_s:.1f} of {total_s:.0f} s")
    expect(named >= 0.9 * _KNOWN, "at least 90% of the known speakers get their own name")
    expect(not misnamed, "no stranger gets a known name")
    exit_if_missed()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speaker-model", help="by default, the tests' export of CAM++")
    main(parser.parse_args().speaker_model or str(embedding_model()))
