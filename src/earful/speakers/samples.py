"""Cuts a sample of one speaker's voice out of a recording that has been transcribed."""

import contextlib
import io
import wave
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from earful.audio.decode import Recording
from earful.audio.mixing import mix_down
from earful.errors import OptionError, quoted
from earful.request.options import Options
from earful.transcript import Transcript, Turn, clock
from earful.window import SAMPLE_RATE

_WANTED_S, _LEAST_S = 25.0, 2.0
_LONGEST_SPAN_S = 10.0  # a voice is known better from several places
_CLEARANCE_S = 0.25  # from another speaker, since a change is timed only this well
_LENGTH_SLACK_S = 1.0


def clear_spans(transcript: Transcript, speaker: str) -> list[tuple[float, float]]:
    """The longest spans in which nobody else speaks, in the order of time."""
    turns = transcript.turns or [Turn(s.start, s.end, s.speaker or "") for s in transcript.segments]
    own = sorted((t for t in turns if t.speaker == speaker), key=lambda t: t.start - t.end)
    others = [(t.start - _CLEARANCE_S, t.end + _CLEARANCE_S) for t in turns if t.speaker != speaker]
    spans, total_s = [], 0.0
    for turn in own:
        start_s, end_s = turn.start, turn.end
        for first_s, last_s in others:
            if first_s < end_s and last_s > start_s:  # the longer side of the interruption stays
                is_before = first_s - start_s > end_s - last_s
                start_s, end_s = (start_s, first_s) if is_before else (last_s, end_s)
        if (length_s := min(end_s - start_s, _LONGEST_SPAN_S, _WANTED_S - total_s)) > 0:
            spans.append((start_s, start_s + length_s))
            if (total_s := total_s + length_s) >= _WANTED_S:
                break
    if total_s < _LEAST_S:
        raise OptionError(f"{quoted(speaker)} speaks alone for under {_LEAST_S:g} s")
    return sorted(spans)


def sample_as_wav(
    file: BinaryIO, options: Options, spans: Sequence[tuple[float, float]], transcript: Transcript
) -> bytes:
    parts, position = [], 0
    with contextlib.closing(Recording(file, options)) as recording:
        for block in (block for block in recording if block.size):
            for span in spans:
                start, stop = (max(0, round(at_s * SAMPLE_RATE) - position) for at_s in span)
                parts += [mix_down(block)[start:stop]] if start < min(stop, block.shape[1]) else []
            position += block.shape[1]
    _check_length(position / SAMPLE_RATE, transcript)
    with wave.open(content := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        writer.writeframes((np.concatenate(parts).clip(-1, 1) * 32767).astype(np.int16).tobytes())
    return content.getvalue()


def _check_length(length_s: float, transcript: Transcript) -> None:
    """With another recording, somebody else's voice would get the name."""
    spoken_s = max(segment.end for segment in transcript.segments)
    is_stated = transcript.duration != spoken_s  # some formats tell only when the speech ends
    is_short = length_s < max(spoken_s, transcript.duration) - _LENGTH_SLACK_S
    if is_short or (is_stated and length_s > transcript.duration + _LENGTH_SLACK_S):
        raise OptionError(
            f"the recording lasts {clock(length_s)}, but the transcript is of one that lasts "
            f"{clock(transcript.duration)}"
        )
