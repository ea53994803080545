"""The folder of known voices, in which Zoë.wav is a sample of Zoë."""

import unicodedata
from collections.abc import Collection
from pathlib import Path

from earful.audio.files.names import may_be_recording
from earful.errors import OptionError, quoted
from earful.host.steps import Steps
from earful.request.options import checked_names
from earful.speakers.loading import VoiceModels
from earful.speakers.references import embed_sample
from earful.speakers.turns import KnownVoice

# A request's references are of people who are expected to speak. Most of a folder's voices are
# absent from any one recording, and each is a chance to misname a stranger.
_EXTRA_COSINE = 0.08

# For each file: its size and time when it was embedded, and its voice.
_embedded: dict[tuple[Path, VoiceModels], tuple[tuple[int, int], KnownVoice]] = {}


def voices_in(
    folder: str, models: VoiceModels, problems: list[str], but: Collection[str] = ()
) -> Steps[list[KnownVoice]]:
    """Only new and changed files are embedded. It yields where the caller may pause."""
    voices: dict[str, KnownVoice] = {}
    try:
        paths = sorted(filter(may_be_recording, Path(folder).expanduser().iterdir()))
    except OSError as error:
        problems.append(f"the folder of --voices cannot be opened: {error.strerror}")
        return []
    for path in filter(Path.is_file, paths):
        try:
            voice = yield from _voice_in(path, models)
        except (OptionError, OSError) as error:
            cause = getattr(error, "strerror", error)
            problems.append(f"{quoted(path.name)} in --voices cannot be used: {cause}")
            continue
        if voices.setdefault(voice.name, voice) is not voice:
            problems.append(f"--voices has several files for {quoted(voice.name)}: keep one")
    return [voice for name, voice in voices.items() if name not in but]


def check_voices(folder: str, models: VoiceModels) -> None:
    """At start-up, a file that cannot be used is an error. Later it is a warning."""
    problems: list[str] = []
    for _ in voices_in(folder, models, problems):
        pass
    if problems:
        raise OptionError(problems[0], "voices")


def _voice_in(path: Path, models: VoiceModels) -> Steps[KnownVoice]:
    status = path.stat()
    version, known = (status.st_size, status.st_mtime_ns), _embedded.get((path, models))
    if known and known[0] == version:
        return known[1]
    (name,) = checked_names([unicodedata.normalize("NFC", path.stem)])  # macOS writes ë as e and ¨
    with path.open("rb") as file:
        voice = yield from embed_sample(name, file, models, may_cut=True)
    _embedded[path, models] = version, (voice := voice._replace(extra_cosine=_EXTRA_COSINE))
    return voice
