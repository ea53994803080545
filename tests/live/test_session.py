"""The live core, below the protocols, with a real model."""

import asyncio
import threading

import numpy as np
import pytest

from earful import Options
from earful.errors import AudioError
from earful.live import events
from earful.live.endings import TurnRules
from earful.live.listener import Listener
from earful.pools.opening import open_model
from earful.request.settings import EngineSettings
from earful.speakers.references import data_url
from harness import spoken
from harness.audio import RATE, pcm16, silence, wav
from harness.live_session import RAW, Caller
from harness.server import wait_until
from tests.speakers.conftest import interview, speaker_model  # noqa: F401

BY_PAUSE, BY_WORDS = TurnRules(), TurnRules(0.7, longest_pause_s=4)
GARDEN, RIVER = spoken.samples("garden"), spoken.samples("river")
GARDEN_S = len(GARDEN) / RATE


@pytest.fixture(scope="module")
def lineup():
    opened = open_model("tiny", EngineSettings(threads=1))
    yield opened
    opened.close()


@pytest.fixture
def caller(lineup):
    return Caller(lineup)


def test_words_are_timed_in_the_stream_though_pauses_are_not_decoded(caller):
    caller.say(np.concatenate([silence(3), GARDEN, silence(1.5), RIVER]), rules=None)
    (final,) = caller.of_kind(events.Final)
    words = {word.text.strip(" ."): word for word in final.transcript.words}
    assert 3 < words["garden"].start < words["garden"].end < 3 + GARDEN_S
    assert words["river"].start > 4.5 + GARDEN_S
    assert final.transcript.words[-1].end == pytest.approx(caller.session.audio_s, abs=0.5)
    assert all(0 < word.probability <= 1 for word in words.values())


def test_small_packets_give_the_same_turns_and_end_them_as_early(lineup):
    audio = np.concatenate([GARDEN, silence(1), RIVER, silence(1)])
    small, large = (Caller(lineup).say(audio, BY_PAUSE, size) for size in (320, 32_000))
    ends = small.of_kind(events.Ended)
    assert len(ends) == 2 and ends == large.of_kind(events.Ended)
    # A turn's end includes 0.3 s of its pause of 0.5 s.
    assert all(small.heard_at_s[id(end)] < end.at_s + 0.25 for end in ends)


def test_an_early_end_is_taken_back_when_speech_goes_on(caller):
    rules = TurnRules(end_confidence=1, eager_confidence=0.3, longest_pause_s=2)
    caller.say(np.concatenate([GARDEN, silence(1), RIVER, silence(2.5)]), rules)
    kinds = [
        type(e).__name__ for e in caller.events if type(e) not in (events.Interim, events.Words)
    ]
    assert kinds == ["Started", "ProbablyEnded", "Resumed", "ProbablyEnded", "Ended", "Final"]
    final, eager = caller.events[-1], caller.of_kind(events.ProbablyEnded)[-1]
    assert spoken.landmarks_in(final.transcript.text) == ["garden", "river"]
    assert eager.words == final.transcript.words
    assert final.cause == "timeout" and final.end_confidence > eager.end_confidence >= 0.3


def test_a_hesitation_keeps_the_turn_and_a_sentence_ends_it(caller):
    words = Caller(caller.lineup).say(GARDEN, None).events[-1].transcript.words
    after_article = round(RATE * next(w for w in words if w.text == " garden").start)
    hesitant = np.insert(GARDEN, after_article, silence(1.3))
    audio = np.concatenate([hesitant, silence(1.3), RIVER])
    caller.say(audio, BY_WORDS, vad_min_silence_duration_ms=300)
    assert list(map(spoken.landmarks_in, caller.texts)) == [["garden"], ["river"]]


def test_noise_starts_no_turn_though_the_detector_hears_it(lineup):
    burst = np.random.default_rng(0).normal(size=RATE // 3) * np.hanning(RATE // 3) * 0.2
    audio = np.concatenate([silence(1), burst, silence(1)])
    assert Caller(lineup).say(audio, BY_PAUSE, vad_threshold=0.02).of_kind(events.Started)
    assert not Caller(lineup).say(audio, BY_WORDS, vad_threshold=0.02).events


def test_voices_keep_their_labels_and_a_known_one_gets_its_name(lineup, interview, speaker_model):  # noqa: F811
    audio = np.concatenate([np.append(turn, silence(1)) for turn in interview.turns])
    known = {
        "known_speaker_names": ["Ann"],
        "known_speaker_references": (data_url(interview.woman),),
    }
    caller = Caller(lineup, speaker_model).say(audio, BY_PAUSE, wants_interim=False, **known)
    segments = [s for final in caller.of_kind(events.Final) for s in final.transcript.segments]
    assert interview.speakers_in((s.speaker, s.text) for s in segments) == ["A", "Ann"] * 2
    assert all(segment.speaker and segment.words for segment in segments)


def test_a_turn_ends_by_the_clock_when_the_audio_stops(caller):
    async def call():
        async with caller.calling(BY_PAUSE, wants_interim=False) as session:
            data = pcm16(GARDEN[: -RATE // 5])
            await session.push(data[:-640])
            await session.push(data[-640:])
            await asyncio.to_thread(wait_until, lambda: caller.texts)

    asyncio.run(call())
    assert spoken.landmarks_in(caller.texts[0]) == ["garden"]
    assert caller.events[-1].cause == "timeout" and not caller.of_kind(events.Interim)


def test_each_channel_has_turns_of_its_own(caller):
    both = np.zeros((6 * RATE, 2), np.float32)
    both[: len(GARDEN), 0], both[RATE : RATE + len(RIVER), 1] = GARDEN, RIVER
    caller.say(both, BY_PAUSE, channels=2, split_channels=True)
    finals = sorted(caller.of_kind(events.Final), key=lambda final: final.turn)
    heard = [(f.turn, f.channel, spoken.landmarks_in(f.transcript.text)) for f in finals]
    assert heard == [(1, 0, ["garden"]), (2, 1, ["river"])]


@pytest.mark.parametrize("decibels", [-25, -40])
def test_a_quiet_voice_after_a_loud_one_is_heard(caller, decibels):
    quiet = RIVER * np.float32(10 ** (decibels / 20))
    caller.say(np.concatenate([GARDEN, silence(0.4), quiet, silence(1)]), rules=None)
    assert spoken.landmarks_in(caller.texts[0]) == ["garden", "river"]


def test_a_browsers_webm_is_transcribed_in_pieces(caller, ffmpeg, tmp_path):
    (tmp_path / "in.wav").write_bytes(wav(GARDEN, silence(1), RIVER))
    data = ffmpeg("-i in.wav -c:a libopus -live 1 -f webm -")
    caller.say(data, BY_PAUSE, piece_bytes=333, encoding=None)
    assert list(map(spoken.landmarks_in, caller.texts)) == [["garden"], ["river"]]


def test_bytes_that_are_no_container_are_refused_and_leave_no_thread(caller):
    async def call():
        async with caller.calling(BY_PAUSE, encoding=None) as session:
            with pytest.raises(AudioError, match="headerless audio needs"):
                for _ in range(20):
                    await session.push(pcm16(GARDEN[:4000]))

    asyncio.run(call())
    wait_until(lambda: "demuxer" not in [thread.name for thread in threading.enumerate()])


def frames_of(listener, data):
    listener.feed(data)
    frames, has_more = [], True
    while has_more:
        channels, has_more = listener.read()
        frames += channels[0] if channels else []
    return frames


def listener_for(**options):
    listener = Listener(EngineSettings())
    listener.follow(Options(**options))
    return listener


@pytest.mark.parametrize(
    "form",
    [
        "-c:a libopus -live 1 -f webm",
        "-c:a libopus -page_duration 100000 -f ogg",
        "-f wav",
        "-f mp3",
    ],
)
def test_a_containers_audio_comes_out_as_it_goes_in(ffmpeg, tmp_path, form):
    (tmp_path / "in.wav").write_bytes(wav(spoken.in_a_row(spoken.SENTENCES[:3], 0)))
    data, listener = ffmpeg(f"-i in.wav {form} -"), listener_for()
    whole_s, half = len(spoken.in_a_row(spoken.SENTENCES[:3], 0)) / RATE, len(data) // 2
    for start in range(0, half, 211):
        frames_of(listener, data[start : min(half, start + 211)])
    assert listener.position_s == pytest.approx(whole_s / 2, abs=0.6)
    frames_of(listener, data[half:])
    frames_of(listener, None)
    assert listener.position_s == pytest.approx(whole_s, abs=0.1)


@pytest.mark.parametrize(("decibels", "offset"), [(-40, 0.2), (-55, 0.01), (-6, 0.3)])
def test_speech_on_an_offset_is_found(decibels, offset):
    def speech_frames(samples):
        listener, data = listener_for(**RAW), pcm16(np.concatenate([silence(1), samples]) + offset)
        pieces = (data[start : start + 640] for start in range(0, len(data), 640))
        return sum(frame.is_speech for piece in pieces for frame in frames_of(listener, piece))

    found = speech_frames(GARDEN / np.abs(GARDEN).max() * 10 ** (decibels / 20))
    assert found * 0.032 == pytest.approx(GARDEN_S, abs=0.5)


def test_half_a_sample_is_kept_within_a_stream_and_dropped_after_it():
    data, listener = pcm16(GARDEN), listener_for(**RAW)
    frames_of(listener, data[:1])
    first = listener.flush() + frames_of(listener, data[1:] + b"\x01") + listener.flush()[0]
    listener.forget()
    second = frames_of(listener, data) + listener.flush()[0]
    for frames in (first, second):
        assert pcm16(np.concatenate([frame.samples for frame in frames])) == data
