"""Writes who speaks when as RTTM, the format that diarization tools read and score."""

import re

from earful.transcript import Transcript, Turn


def rttm(transcript: Transcript, recording: str) -> str:
    """When speakers were told apart by channel, each segment is a turn."""
    turns = transcript.turns or [
        Turn(s.start, s.end, s.speaker or "?") for s in transcript.segments
    ]
    return "".join(
        f"SPEAKER {_field(recording)} 1 {turn.start:.3f} {turn.end - turn.start:.3f} "
        f"<NA> <NA> {_field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )


def _field(text: str) -> str:
    """White space ends a field, and RTTM has no escapes."""
    return re.sub(r"[\s\x00-\x1f\ud800-\udfff]", "_", text)
