"""Joined files, clocks, tracks and limits, judged on the decoded samples and their times."""

import asyncio
import io
import struct

import av
import numpy as np
import pytest

import earful
from earful.pipeline.settling import settle
from earful.pipeline.transcription import Transcription
from earful.pools.lineup import Lineup
from earful.request.settings import EngineSettings
from earful.window import WindowResult
from harness import spoken
from harness.audio import silence, wav
from tests.audio.reading import decoded, place_of, read
from tests.recognition.scripted import Scripted, sentence

GARDEN, RIVER = spoken.samples("garden"), spoken.samples("river")
GARDEN_S, RIVER_S = len(GARDEN) / 16000, len(RIVER) / 16000


@pytest.fixture(autouse=True)
def sources(tmp_path):
    (tmp_path / "garden.wav").write_bytes(wav(GARDEN))
    (tmp_path / "river.wav").write_bytes(wav(RIVER))
    (tmp_path / "both.wav").write_bytes(wav(GARDEN, silence(1), RIVER))
    (tmp_path / "silent.wav").write_bytes(wav(silence(4)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((recipe, recipe) for recipe in (
            "out.wav", "-f wav -", "out.m4a", "-movflags faststart out.m4a", "out.flac", "out.aiff",
            "-f mp4 -movflags frag_keyframe+empty_moov -", "out.mka", "-f webm -", "out.ogg",
            "out.caf",
        )),
        ("out.wav", "out.m4a"),
        ("out.m4a", "out.flac"),
        ("out.ogg", "out.wav"),
    ],
)  # fmt: skip
def test_files_joined_end_to_end(ffmpeg, first, second):
    garden = ffmpeg(f"-i garden.wav {first}")
    samples, warnings = decoded(garden + ffmpeg(f"-i river.wav -ar 48000 -ac 2 {second}") + garden)
    assert place_of("river", samples) == pytest.approx(GARDEN_S, abs=0.2)
    assert len(samples) / 16000 == pytest.approx(2 * GARDEN_S + RIVER_S, abs=0.35)
    assert warnings == []


def test_joined_files_that_differ_only_in_their_clocks(ffmpeg):
    samples, warnings = decoded(
        wav(GARDEN) + ffmpeg("-i river.wav -ar 16000 -c:a pcm_s16le out.mka")
    )
    assert np.allclose(samples, np.concatenate([GARDEN, RIVER]), atol=1e-4)
    assert warnings == []


def test_an_mp4_whose_first_box_is_damaged_is_one_part(ffmpeg):
    with pytest.raises(earful.AudioError, match="no readable index"):
        decoded(b"\0\0\0\2" + ffmpeg("-i river.wav out.m4a")[4:2000])


def test_a_joined_file_that_cannot_be_opened_is_reported(ffmpeg):
    river = ffmpeg("-i river.wav out.m4a")
    samples, (warning,) = decoded(ffmpeg("-i garden.wav out.m4a") + river[:9000])
    assert place_of("garden", samples) == 0
    assert "damaged" in warning


def wav_header(tag=1, channels=1, rate=16000, bits=16, data_bytes=2000, order="<"):
    block = channels * bits // 8
    format = struct.pack(f"{order}HHIIHH", tag, channels, rate, rate * block % 2**32, block, bits)
    return struct.pack(
        f"{order}4sI4s4sI16s4sI", b"RIFX" if order == ">" else b"RIFF", 36 + data_bytes, b"WAVE",
        b"fmt ", 16, format, b"data", data_bytes,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("encoding", "tag", "bits"),
    [("s16be", 1, 16), ("s24be", 1, 24), ("s32be", 1, 32), ("f32be", 3, 32), ("f64be", 3, 64)],
)
def test_big_endian_wav(ffmpeg, encoding, tag, bits):
    data = ffmpeg(f"-i garden.wav -f {encoding} -")
    samples, warnings = decoded(wav_header(tag, 1, 16000, bits, len(data), ">") + data)
    assert np.allclose(samples, GARDEN, atol=1e-4)
    assert warnings == []


@pytest.mark.parametrize("codec", ["libgsm_ms", "adpcm_ms", "pcm_s24le"])
def test_a_padding_byte_in_wav_is_no_damage(ffmpeg, codec):
    data = ffmpeg(f"-i garden.wav -ar 8000 -c:a {codec} out.wav")
    at = data.index(b"data") + 4
    size = int.from_bytes(data[at : at + 4], "little")
    padded = data[:at] + (size + 1).to_bytes(4, "little") + data[at + 4 : at + 4 + size] + b"\0"
    samples, warnings = decoded(padded)
    assert np.array_equal(samples, decoded(data)[0])
    assert (place_of("garden", samples), warnings) == (0, [])


@pytest.mark.parametrize("container", ["amr", "3gp"])
@pytest.mark.parametrize(
    ("head", "speech", "pause"),
    [(b"#!AMR\n", b"\x3c" + bytes(31), b"\x44"), (b"#!AMR-WB\n", b"\x14" + bytes(32), b"\x4c")],
    ids=["narrow", "wide"],
)
def test_amr_pauses_keep_their_length(ffmpeg, tmp_path, container, head, speech, pause):
    data = head + speech * 50 + (pause + bytes(5) + b"\x7c" * 7) * 25 + speech * 50
    if container == "3gp":
        (tmp_path / "in.amr").write_bytes(data)
        data = ffmpeg("-i in.amr -c copy out.3gp")
    samples, warnings = decoded(data)
    assert (len(samples), warnings) == (6 * 16000, [])


def retimed(data, format, new_time):
    """The same packets, with `new_time(seconds)` as each one's timestamp."""
    written = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(written, "w", format) as target:
        stream = target.add_stream_from_template(source.streams.audio[0])
        for packet in (each for each in source.demux(audio=0) if each.size):
            start, end = (
                round(new_time(float(ticks * packet.time_base)) / packet.time_base)
                for ticks in (packet.pts, packet.pts + packet.duration)
            )
            packet.duration = min(end - start, 2 * packet.duration)
            packet.pts, packet.dts, packet.stream = start, start, stream
            target.mux(packet)
    return written.getvalue()


@pytest.mark.parametrize("gap_s", [0.4, 20, 300])
@pytest.mark.parametrize("recipe", ["out.ts", "-c:a libopus -page_duration 100000 out.ogg"])
def test_a_dropout_keeps_its_length(ffmpeg, recipe, gap_s):
    data = ffmpeg(f"-i both.wav -af asetpts=PTS+gte(T\\,{GARDEN_S + 0.5})*{gap_s}/TB {recipe}")
    samples, (warning,) = decoded(data)
    assert place_of("river", samples[round(gap_s * 16000) :]) == pytest.approx(
        GARDEN_S + 1, abs=0.1
    )
    assert "gaps" in warning


def test_a_broadcast_clock_that_is_reset_adds_no_silence(ffmpeg):
    first = ffmpeg("-i garden.wav -output_ts_offset 100 out.ts")
    for offset_s in (0, 30_000):
        samples, _ = decoded(first + ffmpeg(f"-i river.wav -output_ts_offset {offset_s} out.ts"))
        assert place_of("river", samples) == pytest.approx(GARDEN_S, abs=0.2)


@pytest.mark.parametrize("format", ["matroska", "mp4", "mpegts"])
@pytest.mark.parametrize("speed", [0.93, 0.97, 0.995, 1.03])
def test_drifting_timestamps_are_followed(ffmpeg, tmp_path, format, speed):
    (tmp_path / "film.wav").write_bytes(wav(silence(40), GARDEN))
    data = retimed(ffmpeg("-i film.wav -c:a mp2 -ar 32000 out.mka"), format, lambda t: t * speed)
    reading = read(data)
    assert reading.duration_s == pytest.approx((40 + GARDEN_S) * speed, abs=0.15)
    onset_s = read(wav(GARDEN)).windows[0].speech[0][0]
    (window,) = reading.windows
    assert window.offset_s + window.speech[0][0] == pytest.approx((40 + onset_s) * speed, abs=0.25)
    assert reading.warnings == []


def test_jittery_timestamps_change_no_sample(ffmpeg):
    data = ffmpeg("-i both.wav -c:a flac -frame_size 1600 out.mka")
    jittery = retimed(data, "matroska", lambda t: t + 0.04 * abs(np.sin(t * 7)))
    samples, warnings = decoded(jittery)
    assert np.array_equal(samples, decoded(data)[0])
    assert warnings == []


def tracks(ffmpeg, *names, recipe="-c:a flac out.mka"):
    inputs = " ".join(f"-i {name}.wav" for name in names)
    return ffmpeg(f"{inputs} {' '.join(f'-map {n}' for n in range(len(names)))} {recipe}")


@pytest.mark.parametrize("vad", [True, False])
def test_a_silent_default_track_gives_way(ffmpeg, vad):
    reading = read(tracks(ffmpeg, "silent", "silent", "river"), vad=vad)
    assert place_of("river", reading.samples()) == 0
    assert reading.warnings == ["track 0 holds no speech, so track 2 was transcribed instead"]


def test_a_default_track_that_cannot_be_decoded_gives_way(ffmpeg):
    data = tracks(ffmpeg, "garden", "river").replace(b"A_FLAC", b"A_NONE", 1)
    reading = read(data)
    assert place_of("river", reading.samples()) == 0
    assert "track 0 cannot be decoded" in reading.warnings[0]
    assert "so track 1 was transcribed" in reading.warnings[0]
    everything = read(data, track="all")
    assert place_of("river", everything.samples(1)) == 0
    assert "track 0 was left out" in everything.warnings[0]
    with pytest.raises(earful.AudioError, match="codec is not supported"):
        read(data, track=0)


def test_only_other_tracks_with_speech_are_reported(ffmpeg):
    assert read(tracks(ffmpeg, "garden", "silent")).warnings == []
    assert read(tracks(ffmpeg, "silent", "silent")) == ([], 4, [])
    data = tracks(ffmpeg, "garden", "silent", "river", recipe="out.mp4")
    (warning,) = read(data).warnings
    assert "track 2 holds speech" in warning
    assert "track=all" in warning
    assert read(data, track=0).warnings == []


def test_a_track_is_chosen_by_language(ffmpeg):
    recipe = "-metadata:s:a:0 language=eng -metadata:s:a:1 language=ger out.mp4"
    data = tracks(ffmpeg, "garden", "river", recipe=recipe)
    reading = read(data, track="de")
    assert (place_of("river", reading.samples()), reading.warnings) == (0, [])
    with pytest.raises(earful.OptionError, match=r"labelled French.*track 1 \(German\)"):
        read(data, track="fr")


def test_all_tracks_are_transcribed_in_order_of_time(tiny, ffmpeg, tmp_path):
    (tmp_path / "first.wav").write_bytes(wav(GARDEN, silence(5), spoken.samples("train")))
    data = ffmpeg("-i first.wav -itsoffset 4 -i river.wav -map 0 -map 1 -ac 2 out.mp4")
    plain = tiny.transcribe(data, track="all")
    assert (spoken.landmarks_in(plain.text), plain.warnings) == (["garden", "river", "train"], ())
    labelled = tiny.transcribe(data, track="all", split_channels=True)
    assert [segment.speaker for segment in labelled.segments] == ["A", "B", "A"]


def test_all_tracks_of_a_file_with_one(ffmpeg):
    data = ffmpeg("-i garden.wav -i river.wav -filter_complex amerge out.wav")
    assert np.array_equal(read(data, track="all").samples(), read(data).samples())
    assert {w.channel for w in read(data, track="all", split_channels=True).windows} == {0, 1}


def au_file(rate, channels):
    return struct.pack(">4s5I", b".snd", 24, 2000, 3, rate, channels) + bytes(2000)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (wav_header(rate=100_000_007) + bytes(2000), "100000007 Hz, but only 1000 to 768000"),
        (wav_header(rate=100_000_007, order=">") + bytes(2000), "100000007 Hz"),
        (wav_header(rate=1) + bytes(2000), "rate of 1 Hz"),
        (wav_header(channels=500) + bytes(2000), "500 channels, but at most 64"),
        (au_file(100_000_007, 1), "100000007 Hz"),
        (au_file(8000, 100), "100 channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_absurd_formats_are_refused(data, cause):
    with pytest.raises(earful.AudioError, match=cause):
        read(data)
    assert "damaged" in read(wav(GARDEN) + wav_header(rate=100_000_007) + bytes(2000)).warnings[0]


@pytest.mark.parametrize(("channels", "gap_s"), [(1, 1e6), (1, 22_000), (8, 3000)])
def test_too_long_a_gap_is_refused_before_it_is_filled(ffmpeg, channels, gap_s):
    data = ffmpeg(f"-i both.wav -ac {channels} -c:a flac out.mka")
    with pytest.raises(earful.errors.TooLargeError, match="s of gaps"):
        read(retimed(data, "matroska", lambda t: t + (t > 3) * gap_s))


def test_a_gap_is_not_decoded_even_without_speech_detection(ffmpeg, tiny):
    data = ffmpeg("-i both.wav -c:a flac out.mka")
    data = retimed(data, "matroska", lambda t: t + (t > GARDEN_S + 0.5) * 120)
    transcript = tiny.transcribe(data, vad=False)
    assert spoken.landmarks_in(transcript.text) == ["garden", "river"]
    assert transcript.segments[-1].end > 120

    pool = Scripted("whisper", lambda _: WindowResult((sentence("en"),), "en", {"en": 1.0}))
    request = settle(earful.Options(vad=False), pool.capabilities)
    asyncio.run(Transcription(Lineup(pool), io.BytesIO(data), request, EngineSettings()).run())
    assert {window.samples.any() for window in pool.windows} == {True}
