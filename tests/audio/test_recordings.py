"""One sentence, saved in the ways that people really save audio."""

import contextlib
import io
import random
import socket

import numpy as np
import pytest

import earful
from earful.audio.decode import Recording
from harness import spoken
from harness.audio import pcm16, silence, wav

SPEECH = spoken.samples("garden")
SECONDS = len(SPEECH) / 16000
PLAIN = wav(SPEECH)
VIDEO = "-f lavfi -i color=s=16x16:d=12:r=1"


@pytest.fixture(autouse=True)
def sources(tmp_path):
    (tmp_path / "in.wav").write_bytes(PLAIN)
    (tmp_path / "all.wav").write_bytes(wav(spoken.in_a_row(spoken.SENTENCES, 1)))


def heard(transcript):
    return spoken.landmarks_in(transcript.text)


def patched(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]


@pytest.mark.parametrize(
    "recipe",
    [
        "-ar 96000 -ac 2 -c:a pcm_s24le out.wav",
        "-ar 8000 -c:a pcm_mulaw out.wav",
        "-ar 8000 -c:a adpcm_ima_wav out.wav",
        "-c:a pcm_u8 out.wav",
        "-af volume=32768 -c:a pcm_f32le out.wav",
        "-af volume=-60dB -c:a pcm_f64be out.caf",
        "-af volume=-40dB out.wav",
        "-af pan=stereo|c0=c0|c1=-1*c0 out.flac",
        "-af pan=stereo|c1=c0 out.aiff",
        "-af pan=7.1|c6=c0|c7=-1*c0 -c:a wavpack out.wv",
        "-af pan=hexadecagonal|c9=c0 out.wav",
        "-ar 48000 -ac 6 out.ac3",
        "-rf64 always out.wav",
        "-c:a libopus out.oga",
        "-c:a libvorbis out.ogg",
        "-c:a wmav2 out.wma",
        "-f wav -",
        "-f webm -",
        "-f mp3 -",
        "-f adts -",
        "-f mpegts -",
        "-f mp4 -movflags frag_keyframe+empty_moov -",
        "-f lavfi -i color=s=64x64:d=1:r=1 -map 0 -map 1 -c:v mjpeg out.mp3",
        f"{VIDEO} -c:v mpeg4 out.mp4",
        f"{VIDEO} -c:v mpeg4 out.mkv",
    ],
)
def test_containers_codecs_levels_and_layouts(tiny, ffmpeg, recipe):
    transcript = tiny.transcribe(ffmpeg(f"-i in.wav {recipe}"))
    assert heard(transcript) == ["garden"]
    assert transcript.duration == pytest.approx(SECONDS, abs=0.2)
    assert transcript.warnings == ()


@pytest.mark.parametrize(
    ("data", "repeats"),
    [
        (patched(PLAIN, 40, bytes(4)), 1),
        (patched(PLAIN, 40, (4096).to_bytes(4, "little")), 1),
        (PLAIN + b"LIST" + (20_000).to_bytes(4, "little") + b"\x7f" * 20_000, 1),
        (PLAIN + PLAIN, 2),
    ],
    ids=["size zero", "size stale", "metadata last", "two files joined"],
)
def test_wav_sizes(tiny, data, repeats):
    transcript = tiny.transcribe(data)
    assert heard(transcript) == ["garden"] * repeats
    assert transcript.duration == pytest.approx(SECONDS * repeats, abs=0.01)
    assert transcript.warnings == ()


@pytest.mark.parametrize("format", ["mp2", "mp3", "adts", "mpegts", "ogg -c:a libopus"])
def test_streams_joined_end_to_end(tiny, ffmpeg, tmp_path, format):
    (tmp_path / "second.wav").write_bytes(wav(silence(0.5), spoken.samples("river")))
    first = ffmpeg(f"-i in.wav -ar 24000 -f {format} -")
    transcript = tiny.transcribe(first + ffmpeg(f"-i second.wav -ar 48000 -ac 2 -f {format} -"))
    assert heard(transcript) == ["garden", "river"]
    assert transcript.duration == pytest.approx(SECONDS + 0.5 + 2.87, abs=0.4)
    assert transcript.warnings == () or format == "mpegts"  # whose packet counters jump


@pytest.mark.parametrize("name", ["out.m4a", "out.flac", "out.ogg", "out.mka", "out.mp3"])
def test_damage_keeps_the_rest_and_its_time(tiny, ffmpeg, name):
    data = ffmpeg(f"-i all.wav {name}")
    transcript = tiny.transcribe(
        patched(data, int(len(data) * 0.4), bytes(3000)), segment_timestamps=True
    )
    assert {"garden", "river", "doctor"} <= set(heard(transcript))
    assert "damaged" in transcript.warnings[0]
    assert transcript.duration == pytest.approx(
        len(spoken.in_a_row(spoken.SENTENCES, 1)) / 16000, abs=0.25
    )


@pytest.mark.parametrize(
    "recipe", ["out.wav", "out.flac", "out.mka", "out.mp3", "-movflags faststart out.m4a"]
)
def test_truncation_keeps_the_start_and_warns(tiny, ffmpeg, recipe):
    data = ffmpeg(f"-i all.wav {recipe}")
    transcript = tiny.transcribe(data[: len(data) // 4])
    assert heard(transcript)[0] == "garden"
    assert "truncated" in transcript.warnings[-1]


@pytest.mark.parametrize("place", [0.5, 1])
def test_one_damaged_timestamp_adds_no_silence(tiny, ffmpeg, place):
    data, starts = ffmpeg("-i in.wav -ar 44100 out.flv"), [13]
    while starts[-1] < len(data):  # a tag is 11 bytes of header, its data, and 4 more
        starts.append(starts[-1] + 15 + int.from_bytes(data[starts[-1] + 1 : starts[-1] + 4]))
    transcript = tiny.transcribe(patched(data, starts[int(place * (len(starts) - 2))] + 4, b"\x70"))
    assert heard(transcript) == ["garden"]
    assert transcript.duration == pytest.approx(SECONDS, abs=0.2)
    assert "damaged" in transcript.warnings[0]


def test_a_real_gap_keeps_its_length(tiny, ffmpeg):
    data = ffmpeg("-i all.wav -af asetpts=PTS+gte(T\\,3.6)*60/TB -t 68 -c:a pcm_s16le out.mka")
    _, second = tiny.transcribe(data).segments
    assert second.start == pytest.approx(SECONDS + 61, abs=0.3)


def test_tracks(tiny, ffmpeg):
    data = ffmpeg(
        f"{VIDEO} -i {spoken.PATHS['river']} -itsoffset 5 -i in.wav -map 0 -map 1 -map 2 "
        "-c:v mpeg4 "
        "-c:a flac -disposition:a:0 0 -disposition:a:1 default out.mkv"
    )
    default = tiny.transcribe(data)
    assert heard(default) == ["garden"]
    assert 4.8 <= default.segments[0].start <= 5.2
    assert heard(tiny.transcribe(data, track=0)) == ["river"]
    with pytest.raises(earful.OptionError, match="track 2 does not exist: the file has 2"):
        tiny.transcribe(data, track=2)


@pytest.mark.parametrize(
    ("encoding", "rate", "channels"), [("s16le", 44100, 2), ("mulaw", 8000, 1), ("alaw", 8000, 1)]
)
def test_headerless_audio(tiny, ffmpeg, encoding, rate, channels):
    data = ffmpeg(f"-i in.wav -ar {rate} -ac {channels} -f {encoding} -")
    transcript = tiny.transcribe(data, encoding=encoding, sample_rate=rate, channels=channels)
    assert heard(transcript) == ["garden"]
    assert transcript.duration == pytest.approx(SECONDS, abs=0.01)


def test_files_without_audio_name_the_cause(tiny, ffmpeg):
    for data, cause in [
        (b"", "empty"),
        (b"Minutes of the meeting\n", "not audio"),
        (pcm16(SPEECH), "headerless audio needs encoding"),
        (PLAIN[:44], "no samples"),
        (patched(ffmpeg("-i in.wav out.au"), 23, b"\xc8"), "declares 200 channels"),
        (ffmpeg("-i in.wav -f webm -")[:110], "header is damaged"),
        (ffmpeg(f"{VIDEO} -c:v mpeg4 out.mkv"), "no audio track"),
        (ffmpeg("-i all.wav out.m4a")[:50_000], "no readable index"),
    ]:
        with pytest.raises(earful.AudioError, match=cause):
            tiny.transcribe(data)


def test_an_upload_opens_no_other_file_or_url(tiny, ffmpeg, tmp_path, monkeypatch):
    ffmpeg("-i in.wav part.ts")
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as own_listener:
        url = f"http://127.0.0.1:{own_listener.getsockname()[1]}/part.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            "ffconcat version 1.0\nfile in.wav\n",
            playlist.format("part.ts"),
            playlist.format(url),
        ):
            (tmp_path / "list.m3u8").write_text(text)
            with pytest.raises(earful.AudioError, match="playlist"):
                tiny.transcribe("list.m3u8")
        own_listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            own_listener.accept()


@pytest.mark.parametrize(
    "name", ["out.wav", "out.m4a", "out.ogg", "out.webm", "out.flac", "out.ts"]
)
def test_random_damage_gives_sound_samples_or_a_clear_error(ffmpeg, name):
    data, dice, decoded = (
        ffmpeg(f"-i in.wav -t 3 -page_duration 100000 {name}"),
        random.Random(name),
        0,
    )
    for _ in range(40):
        at = dice.randrange(dice.choice([100, len(data), len(data)]))
        damaged = patched(data, at, dice.randbytes(dice.choice([1, 4, 200])))
        with contextlib.suppress(earful.AudioError):
            recording = Recording(io.BytesIO(damaged), earful.Options())
            for block, _ in zip(recording, range(50), strict=False):
                assert np.isfinite(block).all()
                assert block.shape[1] <= 160_000
            decoded += 1
    assert decoded > 10
