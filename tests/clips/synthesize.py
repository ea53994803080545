"""Makes these clips with Piper's en_US-ljspeech-medium voice (LJ Speech, public domain).

pip install piper-tts huggingface_hub av && python tests/clips/synthesize.py
"""

import json
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

FOLDER = Path(__file__).parent
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def write(path, samples, rate):
    frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
    frame.sample_rate = rate
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "pcm_s16le" if path.suffix == ".wav" else "flac", 16_000, layout="mono"
        )
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            container.mux(packet)


def main():
    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    voice = PiperVoice.load(model, config)
    steady = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, length_scale=1.1, volume=0.7)
    for name, text in json.loads((FOLDER / "sentences.json").read_text()).items():
        samples = np.concatenate(
            [part.audio_int16_array for part in voice.synthesize(text, steady)]
        )
        write(FOLDER / name, samples, voice.config.sample_rate)


if __name__ == "__main__":
    main()
