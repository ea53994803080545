"""Corpus speech under music and noise, and sound without speech. The same on every run."""

from dataclasses import dataclass

import numpy as np

from harness import corpus
from harness.audio import RATE, read_samples, silence

SPEECH_OVER_BACKGROUND_DB = (10, 5, 0, -5)
_SPEECH_RMS = 0.05


@dataclass(frozen=True)
class Mixture:
    name: str
    samples: np.ndarray
    sentences: list  # of corpus.Clip
    starts_s: list


def at_level(samples, rms):
    return (samples * rms / np.sqrt(np.mean(np.square(samples)))).astype(np.float32)


def pink_noise(seconds, seed=0):
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=seconds * RATE))
    return np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) + 20 * seconds))


def ringing(seconds):
    """A telephone's two tones, on for 2 s and off for 4 s."""
    times = np.arange(seconds * RATE) / RATE
    return (np.sin(2 * np.pi * 440 * times) + np.sin(2 * np.pi * 480 * times)) * (times % 6 < 2)


def music(speed=1.0):
    """Another speed also changes the pitch, which makes it new to the models."""
    rate = round(RATE / speed)
    return {clip.path.stem: read_samples(clip.path, rate) for clip in corpus.clips("nonspeech")}


def speech_over_backgrounds(sentences_each, seed=0):
    """One recording for each background and level. The background goes on between sentences."""
    random = np.random.default_rng(seed)
    short = [clip for clip in corpus.clips("clips") if 2 <= clip.seconds <= 8]
    for name, background in (music() | {"pink noise": pink_noise(60)}).items():
        for level_db in SPEECH_OVER_BACKGROUND_DB:
            chosen = [short[index] for index in random.permutation(len(short))[:sentences_each]]
            parts = [silence(1)]
            for clip in chosen:
                sentence = at_level(read_samples(clip.path), _SPEECH_RMS)
                parts += [sentence, silence(random.uniform(0.5, 4))]
            speech = np.concatenate(parts)
            under = np.resize(np.roll(background, random.integers(len(background))), len(speech))
            samples = speech + at_level(under, _SPEECH_RMS * 10 ** (-level_db / 20))
            starts_s = np.cumsum([len(part) for part in parts])[:-1:2] / RATE
            yield Mixture(f"{name}, {level_db} dB", samples, chosen, starts_s.tolist())


def without_speech():
    sounds = {
        f"{name} at speed {speed}": at_level(samples, rms)
        for speed, rms in ((0.7, 0.05), (0.85, 0.01), (1.0, 0.1), (1.2, 0.05), (1.5, 0.02))
        for name, samples in music(speed).items()
    }
    hiss = np.random.default_rng(0).normal(size=30 * RATE)
    others = {"pink noise": pink_noise(30), "hiss": hiss, "ringing": ringing(30)}
    return sounds | {name: at_level(samples, 0.05) for name, samples in others.items()}
