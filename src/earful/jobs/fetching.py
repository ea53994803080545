"""Fetches the audio of a job that was given a URL."""

import asyncio
import contextlib
import math

from earful.errors import EarfulError, TooLargeError
from earful.host.transfers import download, parsed_url
from earful.jobs.database import off_loop, storage_errors_explained
from earful.jobs.records import Job
from earful.jobs.store import Store
from earful.request.settings import MIB, ServerSettings

_CLAIM_EVERY_BYTES = 4 * MIB  # of a file that does not state its size


async def fetch_audio(store: Store, job: Job, settings: ServerSettings, quota: int) -> bool:
    """False if the job was cancelled meanwhile. A download that was cut short starts again."""
    if not job.audio_url:
        return True
    if not await off_loop(store.begin, job):
        return False
    is_whole = False
    try:
        is_whole = await _fetch(store, job, settings, quota)
    finally:
        if not is_whole:
            with contextlib.suppress(EarfulError):
                await off_loop(store.files.delete_audio, job.id)
                await off_loop(store.claim_room, job.id, 0, math.inf)
    # Outside the `try`, since a job that has lost its URL must not lose its audio as well.
    return is_whole and await off_loop(store.update, job.id, "audio_url = ''")


async def _fetch(store: Store, job: Job, settings: ServerSettings, quota: int) -> bool:
    pieces = download(parsed_url(job.audio_url, "url"), settings, settings.allow_url)
    claimed_bytes = -math.inf  # only audio that has a claim is deleted when its job ends
    with storage_errors_explained(), store.files.create_audio(job.id) as file:
        async with contextlib.aclosing(pieces):
            async for chunk, size_bytes in pieces:
                settings.check_upload_size(size_bytes)
                if size_bytes > quota:  # waiting for room would never end
                    raise TooLargeError(f"the audio is larger than {quota} bytes (--job-quota)")
                if size_bytes > claimed_bytes + _CLAIM_EVERY_BYTES:
                    if not await off_loop(store.claim_room, job.id, size_bytes or 1, quota):
                        return False
                    claimed_bytes = size_bytes
                await asyncio.to_thread(file.write, chunk)
        await off_loop(store.files.make_lasting, file)
        return await off_loop(store.claim_room, job.id, file.tell(), quota)
