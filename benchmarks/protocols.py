"""The wait for a turn's final text on each live protocol, when the client ends the turn."""

import argparse
import asyncio
import base64
import json
import time

import numpy as np
from websockets.asyncio.client import connect

from benchmarks.common.measure import exit_if_missed, expect, report
from harness import corpus
from harness.audio import pcm16, read_samples
from harness.server import Server

RATE, BLOCK_S, END_AFTER_S, TOLERANCE_S = 24_000, 0.02, 0.2, 0.05
RAW = f"encoding=linear16&sample_rate={RATE}&language=en"
OPENAI = {"audio": {"input": {"turn_detection": None, "transcription": {"language": "en"}}}}
MISTRAL = {"audio_format": {"encoding": "pcm_s16le", "sample_rate": RATE}, "language": "en"}
# The route, its session, the messages for audio and for a turn's end, and the final text's mark.
PROTOCOLS = {
    "OpenAI": (
        "/v1/realtime", OPENAI, "input_audio_buffer.append", "input_audio_buffer.commit",
        "transcription.completed",
    ),
    "Deepgram": (
        f"/v1/listen?{RAW}&interim_results=true&endpointing=5000", None, None, "Finalize",
        '"from_finalize": true',
    ),
    "Flux": (f"/v2/listen?{RAW}&eot_threshold=1", None, None, "ForceEndTurn", "EndOfTurn"),
    "Mistral": (
        "/v1/audio/transcriptions/realtime", MISTRAL, "input_audio.append", "input_audio.flush",
        "transcription.done",
    ),
}  # fmt: skip


async def wait_s(server, samples, route, session, append, end, mark):
    """From the last word, for samples that are sent at their natural pace."""
    async with connect(
        f"ws://127.0.0.1:{server.port}{route}", proxy=None, max_queue=None
    ) as socket:
        if session:
            await socket.send(json.dumps({"type": "session.update", "session": session}))
        began_s, size = time.monotonic(), round(BLOCK_S * RATE)
        for start in range(0, len(samples), size):
            await asyncio.sleep(began_s + min(start + size, len(samples)) / RATE - time.monotonic())
            audio = pcm16(samples[start : start + size])
            wrapped = {"type": append, "audio": base64.b64encode(audio).decode()}
            await socket.send(json.dumps(wrapped) if append else audio)
        await socket.send(json.dumps({"type": end}))
        while mark not in await socket.recv():
            pass
        return time.monotonic() - began_s - len(samples) / RATE + END_AFTER_S


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--sentences", type=int, default=8)
    arguments, waits_s = parser.parse_args(), {name: [] for name in PROTOCOLS}
    clips = [clip for clip in corpus.clips("clips") if 5 <= clip.seconds <= 7]
    with Server("--model", arguments.model) as server:
        for clip in clips[:: len(clips) // arguments.sentences][: arguments.sentences]:
            words = server.transcribe(clip.path, timestamp_granularities="word")["words"]
            samples = np.pad(read_samples(clip.path, RATE), (0, RATE))
            samples = samples[: round((words[-1]["end"] + END_AFTER_S) * RATE)]
            for name, protocol in PROTOCOLS.items():
                waits_s[name].append(asyncio.run(wait_s(server, samples, *protocol)))
    for name, own in waits_s.items():
        report(f"{name}: last word to final text", " ".join(f"{each:.2f}" for each in own))
        later_s = np.median(np.subtract(own, waits_s["OpenAI"]))
        report(f"{name}: median, and over OpenAI's", f"{np.median(own):.2f} s, {later_s:+.2f} s")
        expect(abs(later_s) <= TOLERANCE_S, f"{name} is within {TOLERANCE_S} s of OpenAI's")
    exit_if_missed()


if __name__ == "__main__":
    main()
