"""Drives a live session in this process, with no protocol in between."""

import asyncio
import contextlib

from earful import Options
from earful.live import events
from earful.live.session import LiveSession
from earful.pipeline.settling import for_live, settle
from earful.pools.base import Account
from earful.request.settings import EngineSettings
from harness.audio import RATE, pcm16

RAW = {"encoding": "s16le", "sample_rate": RATE}


class Caller:
    def __init__(self, lineup, speaker_model=None):
        self.events, self.lineup = [], lineup
        self.heard_at_s = {}  # by an event's id: how much audio had been sent by then
        settings = EngineSettings(speaker_model=speaker_model)
        self.session = LiveSession(
            lambda: contextlib.nullcontext(lineup), settings, Account(), self._note
        )

    async def _note(self, event):
        self.events.append(event)
        self.heard_at_s[id(event)] = self.session.audio_s

    @contextlib.asynccontextmanager
    async def calling(self, rules, wants_interim=True, **options):
        asked = {"vad_speech_pad_ms": 300, "vad_min_silence_duration_ms": 500} | RAW | options
        request = settle(for_live(Options(**asked), bool(rules)), self.lineup.capabilities)
        await self.session.configure(request, rules, wants_interim)
        async with self.session.running():
            yield self.session
            await self.session.finish()

    def say(self, audio, rules, piece_bytes=3200, **options):
        """Sends samples or bytes as fast as the session takes them."""
        data = audio if isinstance(audio, bytes) else pcm16(audio)

        async def call():
            async with self.calling(rules, **options) as session:
                for start in range(0, len(data), piece_bytes):
                    await session.push(data[start : start + piece_bytes])

        asyncio.run(call())
        return self

    def of_kind(self, kind):
        return [event for event in self.events if type(event) is kind]

    @property
    def texts(self):
        return [final.transcript.text for final in self.of_kind(events.Final)]
