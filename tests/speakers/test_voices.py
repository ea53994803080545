"""Real voices through the real models."""

import numpy as np

import earful
from harness import corpus
from harness.audio import read_samples, silence, wav
from harness.voice_model import embedding_model


def test_an_interview_reads_as_a_dialogue(real_speech):
    names = ["3005-163389-0004", "3331-159605-0001", "3005-163389-0002", "3331-159605-0006"]
    clips = [read_samples(corpus.corpus_folder() / "clips" / f"{name}.flac") for name in names]
    audio = wav(*(np.append(clip, silence(0.2)) for clip in clips))
    with earful.Transcriber("tiny", threads=1, speaker_model=str(embedding_model())) as transcriber:
        transcript = transcriber.transcribe(audio, diarize=True)
    assert [turn.speaker for turn in transcript.turns] == list("ABAB")
    said = {word.text.strip(): s.speaker for s in transcript.segments for word in s.words}
    assert [said[word] for word in ("average", "more", "awful", "how")] == list("ABAB")
