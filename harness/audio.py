"""Reads and writes audio without any of Earful's own code."""

import io
import wave

import av
import numpy as np

RATE = 16_000


def read_samples(path, rate=RATE):
    resampler = av.AudioResampler("flt", "mono", rate)
    with av.open(str(path)) as container:
        frames = [out for f in [*container.decode(audio=0), None] for out in resampler.resample(f)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def pcm16(samples):
    return np.clip(np.rint(np.asarray(samples) * 32768), -32768, 32767).astype("<i2").tobytes()


def wav(*parts, rate=RATE):
    """A WAV file of the parts, joined. Each has shape (samples,) or (samples, channels)."""
    samples = np.concatenate(parts)
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(pcm16(samples))
    return buffer.getvalue()
