"""What the clients' programs share. They get 16-bit audio on their standard input."""

import asyncio
import json
import re
import sys

_given = json.loads(sys.argv[1])
RATE = _given["rate"]
_BLOCK_S, _PATIENCE_S = 0.02, 90
_BLOCK_BYTES = round(2 * RATE * _BLOCK_S)
ADDRESS, SETTINGS = f"127.0.0.1:{_given['port']}", _given["settings"]


async def blocks(finals):
    """The audio at its natural pace, and then silence until `finals` has the awaited text."""
    audio = sys.stdin.buffer.read()
    for start in range(0, len(audio) + 2 * RATE * _PATIENCE_S, _BLOCK_BYTES):
        if start >= len(audio) and re.search(_given["until"], " ".join(finals)):
            break
        at = start % len(audio) if _given["repeats"] else start
        yield audio[at : at + _BLOCK_BYTES].ljust(_BLOCK_BYTES, b"\0")
        await asyncio.sleep(_BLOCK_S)
    print(json.dumps(finals))
