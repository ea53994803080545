"""A script's times against Parakeet's own, on the chapters joined, and how the cost grows.

python -m benchmarks.script [--heard SAVED.json]
"""

import argparse
import json
import random
import time
from pathlib import Path

import jiwer

import earful
from benchmarks.common.measure import exit_if_missed, expect, report
from earful.text.scripts.timing import aligned
from earful.text.words import bare
from harness import corpus


def _heard(saved, clips):
    if saved and saved.exists():
        return earful.Transcript.from_dict(json.loads(saved.read_text()))
    with earful.Transcriber("parakeet") as model:
        heard = model.transcribe(corpus.joined_samples(clips), word_timestamps=True, language="en")
    if saved:
        saved.write_text(json.dumps(heard.to_dict()))
    return heard


def _true_times(clips, heard):
    """For each sentence, Parakeet's word for each of its own, or None. jiwer pairs them by clip."""
    start_s = 0.0
    for clip in clips:
        own = [w for w in heard.words if 0 <= (w.start + w.end) / 2 - start_s < clip.seconds]
        start_s += clip.seconds
        sides = clip.text.split(), [word.text for word in own]
        words = [None] * len(sides[0])
        paired = jiwer.process_words(*(" ".join(bare(w) or "_" for w in side) for side in sides))
        for chunk in (c for c in paired.alignments[0] if c.type in ("equal", "substitute")):
            words[chunk.ref_start_idx : chunk.ref_end_idx] = own[
                chunk.hyp_start_idx : chunk.hyp_end_idx
            ]
        yield clip.text, words


def _changed(sentences, seed):
    """A tenth of them are in turn left out, replaced, or given an unspoken one before them."""
    chance, changed = random.Random(seed), [[each] for each in sentences]
    spoken = {text for text, _ in sentences}
    others = [clip.text for clip in corpus.clips("clips") if clip.text not in spoken]
    places = chance.sample(range(len(sentences)), round(len(sentences) / 10))
    for turn, (at, text) in enumerate(zip(places, chance.sample(others, len(places)), strict=True)):
        other = (text, [None] * len(text.split()))
        changed[at] = ([], [other], [other, sentences[at]])[turn % 3]
    return [sentence for own in changed for sentence in own]


def _score(label, sentences, heard):
    script = "\n".join(text for text, _ in sentences)
    timed = aligned(heard, script)
    expect(timed.text.split() == script.split(), f"{label}: exactly the script's words")
    pairs = zip(timed.words, (word for _, words in sentences for word in words), strict=True)
    close = [max(abs(a.start - b.start), abs(a.end - b.end)) <= 0.2 for a, b in pairs if b]
    lacking = sum(span.reason == "not in the script" for span in timed.skipped)
    report(
        label,
        f"{sum(close) / len(close):.1%} of {len(close)} words within 0.2 s, of {len(timed.words)} "
        f"in all; reported: {len(timed.unspoken)} unspoken, {lacking} lacking",
    )
    expect(sum(close) >= 0.95 * len(close), f"{label}: 95% of words within 0.2 s")


def _growth(heard):
    chance, vocabulary = random.Random(0), [word.text for word in heard.words]
    for count in (25_000, 250_000):
        texts = chance.choices(vocabulary, k=count)
        words = (earful.Word(text, n, n + 1, 1) for n, text in enumerate(texts))
        whole = earful.Transcript((earful.Segment("", 0, count, words=tuple(words)),), count, "en")
        began_s = time.process_time()
        aligned(whole, "".join(text for text in texts if chance.random() > 0.05))
        report(f"{count} words, a twentieth left out", f"{time.process_time() - began_s:.1f} CPU s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heard", type=Path, help="keeps Parakeet's transcript for the next run")
    clips = corpus.clips("chapters")
    heard = _heard(parser.parse_args().heard, clips)
    sentences = list(_true_times(clips, heard))
    _score(f"the true text, {len(sentences)} sentences, {heard.duration:.0f} s", sentences, heard)
    for seed in range(3):
        _score(f"a tenth changed, seed {seed}", _changed(sentences, seed), heard)
    _growth(heard)
    exit_if_missed()
