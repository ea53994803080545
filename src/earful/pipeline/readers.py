"""The threads that decode audio and detect speech. Their number follows --threads."""

from earful.host.readers import Readers
from earful.host.threads import compute_threads


def _half_the_threads() -> int:
    return max(1, compute_threads() // 2)


# One client's flood of files must leave cores for decoding the other clients' windows.
short_readers = Readers(lambda: compute_threads() + 1, "audio", _half_the_threads)
# Long recordings have threads of their own, so a clip or a live stream never waits behind them.
long_readers = Readers(lambda: max(2, _half_the_threads()), "audio-long", _half_the_threads)
# Telling voices apart costs far more than decoding does, and must not hold that up. The model
# works on the other cores meanwhile.
voice_readers = Readers(_half_the_threads, "voices")
