"""Turns a live stream's bytes into finished windows, and shows the one still open."""

from dataclasses import replace

from earful.audio.raw_stream import RawStream
from earful.pipeline.windowing import Piece, Windower
from earful.request.options import Options
from earful.request.settings import EngineSettings
from earful.window import SAMPLE_RATE, Floats

_FOREVER_S = 1e9


class Listener:
    """`push` and `restart` run the speech detector, so call them off the event loop."""

    def __init__(self, options: Options, settings: EngineSettings) -> None:
        self._settings = replace(settings, max_duration=_FOREVER_S)
        self._start_s = 0.0
        self._windower = Windower(options, self._settings, is_live=True)
        self.options = options  # the options by which audio is being cut now
        self.stream = RawStream(*_format_of(options))

    @property
    def position_s(self) -> float:
        return self._start_s + self._windower.duration_s

    def follow_format(self, options: Options) -> None:
        if _format_of(options) != self.stream.format:
            self.stream = RawStream(*_format_of(options))

    def push(self, data: bytes) -> tuple[list[Piece], Piece | None]:
        """The finished pieces, and the open one if it holds speech."""
        pieces = self._cut(self.stream.push(data))
        opened = self._windower.preview()
        return [*map(self._placed, pieces)], opened and self._placed(opened)

    def restart(self, options: Options) -> list[Piece]:
        """Returns the pieces of all audio so far. Later audio is cut by `options`."""
        pieces = [*map(self._placed, self._cut(self.stream.flush()) + self._windower.finish())]
        self._start_s, self.options = self.position_s, options
        self._windower = Windower(options, self._settings, is_live=True)
        return pieces

    def drop_partial_sample(self) -> None:
        """Call this when the next bytes begin a new stream.

        Half a sample from the old stream would shift every later sample, and make it noise.
        """
        self.stream.drop_partial_sample()

    def _cut(self, blocks: list[Floats]) -> list[Piece]:
        return [piece for block in blocks for piece in self._windower.push(block)]

    def _placed(self, piece: Piece) -> Piece:
        window = replace(piece.window, offset_s=self._start_s + piece.window.offset_s)
        return replace(piece, window=window)


def _format_of(options: Options) -> tuple[str, int, int]:
    return options.encoding or "s16le", options.sample_rate or SAMPLE_RATE, options.channels
