"""The sizes of both Voxtral models, and a vocabulary for random weights."""

from dataclasses import replace

from earful.models.llama import Stack
from earful.models.voxtral.layout import OFFLINE, REALTIME, Layout

CONTROLS, BYTES = 1000, 256
PUBLISHED = {
    REALTIME: Layout(
        REALTIME, Stack(32, 1280, 5120, 32, 32, 64, 1e-5, 1e6, 750),
        Stack(26, 3072, 9216, 32, 8, 128, 1e-5, 1e6, 8192), 128, 131_072,
    ),
    OFFLINE: Layout(
        OFFLINE, Stack(32, 1280, 5120, 20, 20, 64, 1e-5, 1e6, 0),
        Stack(30, 3072, 8192, 32, 8, 128, 1e-5, 1e8, 0), 128, 131_072,
    ),
}  # fmt: skip


def shrunk(layout):
    """A size that suits a test."""
    sizes = {"layers": 2, "width": 64, "hidden": 256, "heads": 4, "head_width": 16}
    encoder = replace(layout.encoder, kv_heads=4, **sizes)
    decoder = replace(layout.decoder, kv_heads=2, **sizes)
    return replace(layout, encoder=encoder, decoder=decoder, vocabulary_size=2048)


def pieces_of(layout):
    """Controls, bytes, and then the words ' w0', ' w1' and so on."""
    words = (f" w{number}".encode() for number in range(layout.vocabulary_size - CONTROLS - BYTES))
    return [*[b""] * CONTROLS, *(bytes([byte]) for byte in range(BYTES)), *words]
