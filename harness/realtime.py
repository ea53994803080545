"""Speaks to /v1/realtime through OpenAI's SDK, and notes when each event comes."""

import asyncio
import base64
import time

import openai

from harness.audio import pcm16

RATE = 24_000
TRANSCRIPTION = "conversation.item.input_audio_transcription"


async def speak(server, samples, paced=True, commits_s=(), packet_ms=20, **audio_input):
    """Sends the samples, and returns (seconds since the first sample, event) for each event."""
    block_samples, commits_s = RATE * (packet_ms if paced else 100) // 1000, list(commits_s)
    client = openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused")
    async with client, client.realtime.connect(extra_query={"intent": "transcription"}) as socket:
        session = {"type": "transcription", "audio": {"input": audio_input}}
        await socket.session.update(session=session)
        began_s = time.monotonic()

        async def send():
            for start in range(0, len(samples), block_samples):
                block = samples[start : start + block_samples]
                due_s = began_s + (start + len(block)) / RATE
                await asyncio.sleep(due_s - time.monotonic() if paced else 0)
                await socket.input_audio_buffer.append(
                    audio=base64.b64encode(pcm16(block)).decode()
                )
                if commits_s and start + len(block) >= commits_s[0] * RATE:
                    del commits_s[0]
                    await socket.input_audio_buffer.commit()
            await socket.input_audio_buffer.commit()
            await socket.input_audio_buffer.clear()  # its reply shows that all audio was handled

        sending, events, owed, is_sent = asyncio.create_task(send()), [], 0, False
        async for event in socket:
            events.append((time.monotonic() - began_s, event))
            owed += event.type == "input_audio_buffer.committed"
            owed -= event.type.endswith((".completed", ".failed"))
            is_sent |= event.type == "input_audio_buffer.cleared"
            if is_sent and not owed:
                break
        await sending
        return events


def of_kind(events, kind):
    return [(time_s, event) for time_s, event in events if event.type.endswith(f".{kind}")]


def final_text(events):
    return " ".join(event.transcript for _, event in of_kind(events, "completed")).strip()
