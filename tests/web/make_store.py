"""Uses a release's page, and saves what it has stored in the browser.

PYTHONPATH=RELEASE/src python -m tests.web.make_store tests/web/stores/1.json
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from playwright.sync_api import expect

from harness import spoken
from harness.audio import silence, wav
from harness.page import Tab, chromium
from harness.server import Server

READ_STORE = """async () => {
  const done = (request) => new Promise((go) => (request.onsuccess = () => go(request.result)));
  const plain = async (value) => {
    if (!(value instanceof Blob || value instanceof Int16Array)) return value;
    const bytes = new Uint8Array(await new Blob([value]).arrayBuffer()).toBase64();
    return { class: value.constructor.name, name: value.name, type: value.type, bytes };
  };
  const [database, stores] = [await done(indexedDB.open("earful:/")), {}];
  for (const name of database.objectStoreNames) {
    const store = database.transaction(name).objectStore(name);
    const [keys, values] = await Promise.all([store.getAllKeys(), store.getAll()].map(done));
    stores[name] = await Promise.all(keys.map(async (key, n) => [key, await plain(values[n])]));
  }
  return JSON.stringify({ version: database.version, stores });
}"""


def write_call(path):
    sides = {"garden": (1, 0), "river": (0, 1), "doctor": (1, 0)}
    samples = np.concatenate([np.outer(spoken.in_a_row([n]), side) for n, side in sides.items()])
    frame = av.AudioFrame.from_ndarray(samples.T.astype(np.float32).copy(), "fltp", "stereo")
    frame.sample_rate = 16_000
    with av.open(path, "w") as container:
        stream = container.add_stream("libmp3lame", 16_000, bit_rate=32_000)
        container.mux([*stream.encode(frame), *stream.encode(None)])


def seen(tab):
    expect(tab.status).to_have_text("Done")
    expect(tab.button("Play")).to_be_visible()
    body = json.loads(tab.download("JSON"))
    return {"paragraphs": tab.texts(".words"), "speakers": tab.texts(".speaker"), "json": body}


def use(tab, scratch):
    page, shown = tab.page, {}
    write_call(scratch / "call.mp3")
    page.locator("#speakers").select_option("any")
    tab.transcribe(scratch / "call.mp3")
    tab.click(".speaker")
    tab.type("Zoë")
    tab.press("Enter")
    tab.click("#correct")
    tab.select("boat")
    tab.type("red canoe")
    tab.press("Escape")
    shown[page.url.split("#")[1]] = seen(tab)
    for is_finished in (True, False):
        tab.go_to_start()
        page.locator("#speakers").select_option("")
        tab.button("Dictate").click()
        tab.expect_text("#amount", "0:02")
        if is_finished:
            tab.button("Stop").click()
            shown[page.url.split("#")[1]] = seen(tab)
    page.goto(page.url.split("#")[0] + "health")  # in the middle of the second dictation
    return json.loads(page.evaluate(READ_STORE)) | {"shown": shown}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Server("--model", "tiny") as server:
        Path(scratch, "voice.wav").write_bytes(wav(spoken.samples("hello"), silence(20)))
        with chromium(
            shutil.which("chromium"), "--use-fake-ui-for-media-stream",
            "--use-fake-device-for-media-stream",
            f"--use-file-for-fake-audio-capture={scratch}/voice.wav",
        ) as browser:  # fmt: skip
            tab = Tab(browser.new_page())
            tab.page.goto(server.url)
            Path(sys.argv[1]).write_text(json.dumps(use(tab, Path(scratch))))
