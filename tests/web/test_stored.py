"""What a release's page has stored opens whole. make_store.py saved each file in stores/."""

import base64
import json
from pathlib import Path

import pytest

STORES = sorted((Path(__file__).parent / "stores").glob("*.json"))
WRITE_STORE = """async (json) => {
  const { version, stores } = JSON.parse(json);
  const done = (request) => new Promise((go) => (request.onsuccess = () => go(request.result)));
  const real = (value) => {
    if (!value.bytes) return value;
    const bytes = Uint8Array.from(atob(value.bytes), (character) => character.charCodeAt(0));
    if (value.class === "Int16Array") return new Int16Array(bytes.buffer);
    return value.class === "File" ? new File([bytes], value.name, value) : new Blob([bytes], value);
  };
  await done(indexedDB.deleteDatabase("earful:/speech/"));
  const opening = indexedDB.open("earful:/speech/", version);
  opening.onupgradeneeded = () => {
    for (const [name, entries] of Object.entries(stores)) {
      const store = opening.result.createObjectStore(name);
      for (const [key, value] of entries) store.put(real(value), key);
    }
  };
  (await done(opening)).close();
}"""
STORED_AUDIO = """async (id) => {
  const blob = await (await import("./web/state/audio.js")).loadAudio(id);
  return Array.from(await blob.bytes(), (byte) => String.fromCharCode(byte)).join("");
}"""


def times_in(body):
    spans = [*body["segments"], *body.get("words", ())]
    return [
        [each.get(key) for key in ("text", "word", "start", "end", "speaker")] for each in spans
    ]


@pytest.mark.parametrize("path", STORES, ids=lambda path: path.stem)
def test_a_stored_library_opens_whole(open_tab, site, path):
    saved, hands = json.loads(path.read_text()), open_tab()
    hands.page.goto(f"{site.url}/web/icon.svg")
    hands.page.evaluate(WRITE_STORE, path.read_text())
    hands.page.goto(site.url)
    records, audio = (dict(saved["stores"][name]) for name in ("records", "audio"))
    assert len(records) == len(saved["shown"]) + 1
    for id, record in records.items():
        hands.click(f"a[href='#{id}']")
        hands.wait_for("(id) => document.querySelector(`a[href='#${id}']`).ariaCurrent", id)
        hands.expect_text("#status", "Done")
        hands.expect_text("#player", ":")
        assert hands.texts("#name") == [record["name"]]
        if not (shown := saved["shown"].get(id)):
            assert "welcome" in hands.text  # the page was closed in the middle of this dictation
            continue
        assert hands.texts(".words") == shown["paragraphs"]
        assert hands.texts(".speaker") == shown["speakers"]
        assert times_in(json.loads(hands.rendered("verbose_json"))) == times_in(shown["json"])
        stored = hands.page.evaluate(STORED_AUDIO, id).encode("latin-1")
        assert stored == base64.b64decode(audio[id]["bytes"])
        hands.wait_for("() => document.querySelector('#media').duration")
        assert hands.media("duration") == pytest.approx(shown["json"]["duration"], abs=0.1)
