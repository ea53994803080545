"""A real uvicorn with our protocol, and an app that only notes its messages."""

import asyncio
import contextlib
import random
import socket

import uvicorn
from websockets.asyncio.client import connect

from earful.server.http import packet_batches
from earful.server.http.packet_batches import BatchingProtocol, let_packets_wait

PACKET_BYTES, PACKET_S = 640, 0.02
FOR_EVER_S = 3600


@contextlib.asynccontextmanager
async def conversation(slack_s):
    """Gives a function that sends a message in a read of its own, and the app's messages."""
    taken, reads = asyncio.Queue(), asyncio.Queue()

    class Observed(BatchingProtocol):
        def data_received(self, data):
            super().data_received(data)
            reads.put_nowait(None)

    async def app(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        while (message := await receive())["type"] == "websocket.receive":
            content = message.get("bytes") or message["text"]
            let_packets_wait(scope, PACKET_S * isinstance(content, bytes), slack_s)
            taken.put_nowait(content)

    config = uvicorn.Config(app, ws=Observed, lifespan="off", log_config=None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        url = f"ws://127.0.0.1:{listener.getsockname()[1]}"
        async with asyncio.timeout(60), connect(url, compression=None, proxy=None) as client:
            await reads.get()  # the handshake

            async def send(message):
                await client.send(message)
                await reads.get()
                await asyncio.sleep(0.001)  # the app takes what has been parsed

            yield send, taken
        server.should_exit = True
        await serving


def counts_taken(messages, slack_s):
    """After each message, how many the app has had. In the end it must have them all, in order."""

    async def talk():
        async with conversation(slack_s) as (send, taken):
            counts = []
            for message in messages:
                await send(message)
                counts.append(taken.qsize())
            assert [await taken.get() for _ in messages] == messages
            return counts

    return asyncio.run(talk())


def packets(count):
    return [bytes([number]) * PACKET_BYTES for number in range(count)]


def test_packets_wait_only_within_the_slack_and_never_delay_a_commit(monkeypatch):
    monkeypatch.setattr(packet_batches, "_LONGEST_WAIT_S", FOR_EVER_S)
    messages = [*packets(6), "commit"]
    assert counts_taken(messages, slack_s=0.05) == [1, 1, 1, 4, 4, 4, 7]
    assert counts_taken(messages, slack_s=FOR_EVER_S) == [1, 1, 1, 1, 1, 6, 7]
    assert counts_taken(messages, slack_s=0) == [1, 2, 3, 4, 5, 6, 7]
    assert counts_taken(["commit", "commit"], slack_s=FOR_EVER_S) == [1, 2]


def test_no_message_is_lost_or_out_of_order_when_the_client_falls_silent():
    chance = random.Random(0)
    mixed = [chance.choice([each] * 6 + [each[:100], "commit"]) for each in packets(80)]
    assert counts_taken([*mixed, "commit", *packets(2)], slack_s=FOR_EVER_S)[-3] == 81
