"""Pools that give scripted evidence, for testing what the ladder does next."""

import asyncio
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from earful import Options
from earful.pools.base import Account
from earful.recognition.ladder import recognise
from earful.text.words import split_words
from earful.transcript import Segment, Token, Word
from earful.window import SAMPLE_RATE, Priority, Window
from tests.pools.fake_engine import FakeModel

TEXTS = {
    "en": " The weather is very fine today, and we all walk along the river to the old town.",
    "de": " Das Wetter ist heute sehr schön, und wir gehen alle am Fluss entlang zur Stadt.",
    "sv": " Vädret är mycket fint i dag, och vi går alla längs ån till den gamla staden.",
    "sk": " Dnes je veľmi pekné počasie a my všetci ideme popri rieke do starého mesta pešo.",
    "ja": " 今日はとても良い天気です。",
}


class Scripted:
    """A pool that answers with `answer(window)`, or not at all if that is None."""

    description = "scripted"
    read_ahead, waiting = 2, 0

    def __init__(self, name, answer):
        self.name, self._answer, self.futures, self.windows = name, answer, [], []
        known, is_parakeet = ("en", "de", "sv", "cs", "sk"), name == "parakeet"
        known += () if is_parakeet else ("ja", "zh", "no")
        self.capabilities = replace(
            FakeModel.capabilities, languages=known, language_from_text=is_parakeet
        )

    def submit(self, window, account):
        self.futures.append(future := Future())
        self.windows.append(window)
        if result := self._answer(window):
            future.set_result(result)
        return future


def sentence(text, logprob=-0.05, start_s=0.0):
    """`text` may be a language's code. It lasts 3 s, and has a token for each word."""
    texts = split_words(TEXTS.get(text, text))
    edges_s = np.linspace(start_s, start_s + 3, len(texts) + 1).tolist()
    words = tuple(map(Word, texts, edges_s, edges_s[1:], [np.exp(logprob)] * len(texts)))
    tokens = tuple(Token(0, each.encode(), logprob) for each in texts)
    return Segment("".join(texts), start_s, start_s + 3, tokens, words, avg_logprob=logprob)


def speech(seconds=7, earlier=None, priority=Priority.INTERACTIVE, **options):
    asked = Options(**options)
    return Window(
        np.ones(seconds * SAMPLE_RATE, np.float32), asked, priority=priority,
        language=earlier or asked.language, may_change_language=not asked.language,
        speech=((0.0, float(seconds)),),
    )  # fmt: skip


def recognised(lineup, window, account=None):
    return asyncio.run(recognise(lineup, window, account or Account()))
