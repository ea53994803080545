"""Floods, crashes and leaks. Everything is bounded and stays on loopback.

Prints one Markdown table, and exits with 1 if anything is lost or a target is missed.
"""

import argparse
import base64
import contextlib
import json
import random
import resource
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from websockets.sync.client import connect

from benchmarks.common.measure import expect, run_parts, timed
from earful.pools.local import REST_AFTER_IDLE_S
from harness import corpus, floods, realtime, spoken
from harness.audio import pcm16, read_samples, silence, wav
from harness.raw_client import open_upload
from harness.server import TRANSCRIPTIONS, Server, wait_until

MAX_SLOWDOWN = 3
MAX_ADDED_MIB = 100
REST_S = REST_AFTER_IDLE_S + 1  # past the moment when idle workers give their memory back
LOAD_GAUGES = ("uploads", "queue_depth", "requests_running", "jobs_running", "live_connections")


def row(label, value):
    print(f"| {label} | {value} |", flush=True)


def wait_until_idle(server):
    wait_until(lambda: not any(map(server.metric, (*LOAD_GAUGES, "windows_running"))))


def latencies_s(hear, expected_text):
    found = []
    for pause_s in np.linspace(0.0, 0.3, 7):
        time.sleep(pause_s)
        text, spent_s = timed(hear)
        expect(text == expected_text, f"the same text as when idle, not {text!r}")
        found.append(spent_s)
    return found


@contextlib.contextmanager
def polling_health(server):
    """Gives a list that fills with the seconds that each poll took."""
    polls_s, has_ended = [], threading.Event()

    def poll():
        while not has_ended.wait(0.1):
            reply, spent_s = timed(server.http.get, "/health")
            expect(reply.is_success, "/health answers 200 beside a flood")
            polls_s.append(spent_s)

    with ThreadPoolExecutor(1) as poller:
        polling = poller.submit(poll)
        try:
            yield polls_s
        finally:
            has_ended.set()
        polling.result()


@contextlib.contextmanager
def many_jobs(server, count, audio):
    with floods.http_from(floods.GREEDY, server) as greedy:
        jobs = [greedy.post("/v1/jobs", files={"file": audio}).json()["id"] for _ in range(count)]
        yield
        for job in reversed(jobs):
            greedy.delete(f"/v1/jobs/{job}")


def beside_floods(arguments):
    """A second client's latency beside each flood, on a server with the default limits."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    path = min(corpus.clips("clips"), key=lambda clip: abs(clip.seconds - 7)).path
    clip, pcm = path.read_bytes(), pcm16(read_samples(path, realtime.RATE))
    live_messages = [
        {"type": "session.update", "session": {"turn_detection": None}},
        {"type": "input_audio_buffer.append", "audio": base64.b64encode(pcm).decode()},
        {"type": "input_audio_buffer.commit"},
    ]
    ten_minutes, an_hour = floods.long_mp3(10), floods.long_mp3(60)
    newcomer = {"headers": {"connection": "close"}}  # it has to connect for each request
    with Server("--model", arguments.model, "--wyoming-port", 0, client=newcomer) as server:

        def post():
            return server.transcribe(clip)["text"]

        def job():
            url = f"/v1/jobs/{server.post(clip, route='/v1/jobs').json()['id']}"
            wait_until(lambda: server.http.get(url).json()["ended_at"])
            return server.http.get(f"{url}/result").json()["text"]

        def live():
            with connect(f"ws://127.0.0.1:{server.port}/v1/realtime", proxy=None) as socket:
                for message in live_messages:
                    socket.send(json.dumps(message))
                return next(e["transcript"] for e in map(json.loads, socket) if "transcript" in e)

        texts = {hear: hear() for hear in (post, job, live)}
        idle_s = {hear: np.median(latencies_s(hear, text)) for hear, text in texts.items()}
        row(
            f"A 7 s clip on an idle server ({arguments.model})",
            "{:.2f} s; as a job {:.2f} s; on a WebSocket {:.2f} s".format(*idle_s.values()),
        )
        requests, wyoming = partial(floods.requests, server), floods.wyoming_port(server)
        # The gauge shows that the flood was still there when the last clip was answered.
        scenes = [
            ("beside a 1 h file", post, requests(1, an_hour), "requests_running"),
            ("beside 200 clips", post, requests(200, clip), "queue_depth"),
            ("beside 256 files of 10 min", post, requests(256, ten_minutes), "queue_depth"),
            ("beside 20 jobs of 1 h", post, many_jobs(server, 20, an_hour), "jobs_running"),
            ("as a job, beside those", job, many_jobs(server, 20, an_hour), "jobs_running"),
            ("beside 256 uploads that trickle", post,
             floods.trickling_uploads(server, 256, pause_s=1), "uploads"),
            ("beside 3,000 sockets with unfinished headers", post,
             floods.unfinished_headers(server, 3000), None),
            ("on a WebSocket, beside 64 idle Wyoming connections", live,
             floods.sockets(wyoming, 64), "live_connections"),
        ]  # fmt: skip
        for label, hear, flood, gauge in scenes:
            with flood:
                busy_s = latencies_s(hear, texts[hear])
                expect(not gauge or server.metric(gauge), f"{label}: the flood lasts long enough")
            median, worst = np.median(busy_s) / idle_s[hear], max(busy_s) / idle_s[hear]
            row(f"Another client's clip, {label}", f"{median:.1f} times that, at worst {worst:.1f}")
            expect(median <= MAX_SLOWDOWN, f"{label}: at most {MAX_SLOWDOWN} times as long")
            wait_until_idle(server)
        hang_up(server, an_hour)
        expect(not server.metric("requests_total", status="500"), "no status 500 beside floods")


def hang_up(server, audio):
    with floods.requests(server, 1, audio):
        wait_until(lambda: server.metric("windows_running") > 2)
        with polling_health(server) as polls_s:
            time.sleep(3)
    hung_up_at_s, cpu_s = time.monotonic(), 0
    while cpu_s < (cpu_s := server.cpu_s()) - 0.011:
        time.sleep(0.25)
    quiet_after_s = time.monotonic() - hung_up_at_s
    row("`/health` beside a 1 h file, at worst", f"{1000 * max(polls_s):.0f} ms")
    row("CPU use stops after a hang-up", f"within {quiet_after_s:.2f} s")
    expect(quiet_after_s < 3, "CPU use stops within 3 s of a hang-up")


def small_inputs(arguments):
    with Server("--model", "tiny") as server:
        server.transcribe(spoken.PATHS["hello"])
        for label, (request, _) in floods.costly_inputs().items():
            send = partial(timed, partial(server.http.post, TRANSCRIPTIONS, **request))
            (reply, spent_s), added_mib = floods.memory_added_mib(server, send)
            row(label, f"{reply.status_code} in {1000 * spent_s:.0f} ms, {added_mib:.0f} MiB more")
            expect(reply.status_code in (400, 413), f"{label}: refused")
            expect(added_mib < MAX_ADDED_MIB, f"{label}: under {MAX_ADDED_MIB} MiB")


def crashes(arguments):
    dice = random.Random(0)
    orders = [dice.sample(spoken.SENTENCES, 6) for _ in range(12)]
    with tempfile.TemporaryDirectory() as folder:
        serving = partial(Server, "--model", "tiny", "--data-dir", folder)
        with serving() as server:
            replies = [server.post(wav(spoken.in_a_row(o, 2.5)), route="/v1/jobs") for o in orders]
        jobs = [f"/v1/jobs/{reply.json()['id']}" for reply in replies]
        with serving() as server:  # leaving the block kills it
            wait_until(lambda: server.http.get(jobs[3]).json()["progress"])
        with serving() as server:
            wait_until(lambda: all(server.http.get(job).json()["ended_at"] for job in jobs), 300)
            heard = [spoken.landmarks_in(server.http.get(f"{job}/result").text) for job in jobs]
    whole = sum(names == order for names, order in zip(heard, orders, strict=True))
    row(f"{len(jobs)} jobs, with the server killed twice (tiny)", f"{whole} have every sentence")
    expect(whole == len(jobs), "every job finishes with every sentence")


def soak(arguments):
    sentences = ["hello", "train", "river", "yes"]
    audio = {name: wav(spoken.samples(name), silence(0.1)) for name in sentences}
    spooled = wav(*[spoken.samples("story"), silence(0.5)] * 8)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server("--model", "tiny", "--tmp-dir", folder) as server,
    ):

        def text_of(name, format):
            reply = server.post(audio[name], response_format=format)
            return reply.status_code, reply.text

        formats = ["json", "text", "srt", "verbose_json"]
        when_idle = {(name, format): text_of(name, format) for name in audio for format in formats}

        def act(number):
            """What was done, and whether it ended as it should."""
            dice = random.Random(number)
            name, roll = dice.choice(sentences), dice.random()
            if number % max(2, arguments.requests // 10) == 1:
                return "swaps", server.http.post("/load", data={"model": "tiny"}).is_success
            if roll < 0.2:
                with (
                    contextlib.suppress(OSError),
                    open_upload(server, spooled, share=dice.choice([0.5, 1])),
                ):
                    time.sleep(dice.random())
                return "hang-ups", True
            if roll < 0.4:
                reply = server.post(dice.randbytes(dice.randrange(2000)))
                return "bad files", reply.status_code == 400
            format = dice.choice(formats)
            status, text = text_of(name, format)
            return "clips", status == 200 and (status, text) == when_idle[name, format]

        def settled(count):
            with ThreadPoolExecutor(64) as clients:
                outcomes = list(clients.map(act, range(count)))
            server.close_connections()
            wait_until_idle(server)
            wait_until(lambda: server.metric("models_in_memory") == 1)
            time.sleep(REST_S)
            usage = server.usage
            return outcomes, (usage.memory_info().rss >> 20, usage.num_fds(), usage.num_threads())

        _, warm = settled(128)
        outcomes, after = settled(arguments.requests)
        cpu_s = server.cpu_s()
        time.sleep(3)
        idle_share = (server.cpu_s() - cpu_s) / 3
        wrong = Counter(kind for kind, is_right in outcomes if not is_right)
        errors = server.metric("requests_total", status="500")
        files = len(list(Path(folder).iterdir()))
    kinds = Counter(kind for kind, _ in outcomes)
    mix = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    row(f"64 clients at once: {mix} (tiny)", f"{wrong.total()} replies differ from those when idle")
    for label, level in (("When warm", warm), ("After those", after)):
        row(label, "{} MiB, {} descriptors, {} threads".format(*level))
    row("CPU use when idle", f"{100 * idle_share:.1f}% of a core")
    expect(not wrong, f"every reply as when idle, but these differ: {dict(wrong)}")
    expect(not errors, "no status 500")
    expect(not files, "no temporary file is left")
    expect(after[0] < warm[0] + MAX_ADDED_MIB, "memory returns to its warm level")
    expect(after[1] <= warm[1] + 2, "no descriptor is left open")
    # The bounded pools start their threads only when needed, so a few may come late.
    expect(after[2] - warm[2] < kinds["swaps"], "no thread is left for each swap or request")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base", help="for the floods")
    parser.add_argument("--requests", type=int, default=600, help="in the soak")
    print("| | |\n|---|---|")
    parts = {"floods": beside_floods, "inputs": small_inputs, "crashes": crashes, "soak": soak}
    run_parts(parser, parts)
