"""Drives Firefox over WebDriver BiDi, with the few calls of a Playwright page that `Hands` needs.

Playwright itself needs commands that Firefox ESR does not have.
"""

import contextlib
import itertools
import json
import os
import subprocess
import tempfile
from pathlib import Path

from websockets.sync.client import connect

from harness.server import wait_until

_PREFERENCES = {
    "network.dns.disabled": True,  # so it reaches nothing but the tests' own address
    "media.autoplay.default": 0,
    "dom.ipc.processPrelaunch.enabled": False,
}
_KEYS = {
    "Backspace": "\ue003", "Enter": "\ue006", "Shift": "\ue008", "Control": "\ue009",
    "Escape": "\ue00c", "Space": " ", "End": "\ue010", "Home": "\ue011", "ArrowLeft": "\ue012",
    "ArrowRight": "\ue014", "Delete": "\ue017",
}  # fmt: skip


@contextlib.contextmanager
def _running(command, env):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | env, **quiet) as process:
        try:
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def firefox(program, pulseaudio):
    """Firefox runs no audio without a loudspeaker, so it gets a PulseAudio with a silent one."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        speaker, announced = Path(folder, "speaker"), Path(folder, "WebDriverBiDiServer.json")
        env = {"HOME": folder, "XDG_RUNTIME_DIR": folder, "PULSE_SERVER": f"unix:{speaker}"}
        modules = ("null-sink norewinds=1", f"native-protocol-unix socket={speaker}")
        flags = ["-n", "--exit-idle-time=-1", *(f"--load=module-{each}" for each in modules)]
        stack.enter_context(_running([pulseaudio, *flags], env))
        wait_until(speaker.exists)
        lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in _PREFERENCES.items())
        Path(folder, "user.js").write_text("\n".join(lines))
        flags = ["--headless", "--profile", folder, "--remote-debugging-port", "0"]
        stack.enter_context(_running([program, *flags], env))
        wait_until(lambda: announced.exists() and announced.read_text().endswith("}"))
        url = f"ws://127.0.0.1:{json.loads(announced.read_text())['ws_port']}/session"
        yield Firefox(stack.enter_context(connect(url, max_size=None, proxy=None)))


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self.errors = []  # that pages did not catch
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])

    def call(self, method, **parameters):
        own_id = next(self._ids)
        self._socket.send(json.dumps({"id": own_id, "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(120))).get("id") != own_id:
            if message.get("params", {}).get("type") == "javascript":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    @contextlib.contextmanager
    def new_context(self):
        """Gives a function that opens pages. They share a storage of their own."""
        user = self.call("browser.createUserContext")
        try:
            yield lambda: Page(self, self.call("browsingContext.create", type="tab", **user))
        finally:
            self.call("browser.removeUserContext", **user)


class Page:
    def __init__(self, browser, created):
        self._browser, self._context = browser, created["context"]
        self.keyboard = self.mouse = self

    def _call(self, method, **parameters):
        return self._browser.call(method, context=self._context, **parameters)

    def goto(self, url):
        self._call("browsingContext.navigate", url=url, wait="complete")

    def reload(self):
        self._call("browsingContext.reload", wait="complete")

    def bring_to_front(self):
        self._call("browsingContext.activate")

    def _run(self, expression):
        target = {"context": self._context}
        outcome = self._browser.call(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert outcome["type"] == "success", outcome["exceptionDetails"]["text"]
        return outcome["result"]

    def evaluate(self, function, argument=None):
        called = f"({function})({json.dumps(argument)})"
        result = self._run(f"Promise.resolve({called}).then((it) => JSON.stringify(it ?? null))")
        return json.loads(result["value"])

    def set_input_files(self, selector, path):
        element = self._run(f"document.querySelector({json.dumps(selector)})")
        self._call("input.setFiles", element={"sharedId": element["sharedId"]}, files=[str(path)])

    def _perform(self, kind, actions):
        self._call("input.performActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def press(self, chord):
        keys = [_KEYS.get(name, name) for name in chord.split("+")]
        downs = [{"type": "keyDown", "value": key} for key in keys]
        self._perform("key", downs + [{"type": "keyUp", "value": key} for key in keys[::-1]])

    def type(self, text):
        steps = itertools.product(text, ("keyDown", "keyUp"))
        self._perform("key", [{"type": step, "value": key} for key, step in steps])

    def click(self, x, y):
        presses = [{"type": step, "button": 0} for step in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", "x": round(x), "y": round(y)}, *presses])
