"""The operations that a network may use. Our C kernels, numpy and PyTorch each supply all of them.

A tensor is a matrix with one row for each position or token. It belongs to whichever supplier made
it, so a network only hands it on, and never indexes it or does arithmetic on it. Work may be put
off until `finish` or `fetch`. reference.py shows exactly what each operation computes.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from earful.window import Floats

Tensor: TypeAlias = Any
Places: TypeAlias = Any  # the cache row and the position of each token in a decoder pass
Table: TypeAlias = Any  # a matrix of row numbers
Pausing: TypeAlias = Callable[..., Generator[None, None, Tensor]]
Weights: TypeAlias = Mapping[str, Any]  # each parameter, in the form that its supplier prefers
Activation: TypeAlias = Literal["gelu", "silu", "relu"]
Indices: TypeAlias = NDArray[np.integer[Any]]

NORM_EPSILON = 1e-5
NO_ROW = -1  # as an index, it gives zeros
_BUCKET = 64


def bucketed(length: int) -> int:
    """Rounds a length up, so that a GPU sees few shapes and can use its fused attention."""
    return -(-length // _BUCKET) * _BUCKET


def window_stops(lengths: Sequence[int]) -> Indices:
    """What `relative_attention` takes, for windows of so many rows."""
    return np.cumsum(lengths, dtype=np.int32).repeat(lengths)[:, None]


@dataclass(frozen=True)
class Linear:
    """A linear layer, with the layer norm that comes before it, if any."""

    # (outputs, inputs). With a third axis in front, it is several layers side by side, each on its
    # own part of a row. Those have no norm, and are not exact.
    weight: Floats
    bias: Floats | None = None
    norm: tuple[Floats, Floats] | None = None  # its gain and its shift
    is_exact: bool = False  # if so, it is never rounded to 8 bits
    gives_logits: bool = False  # if so, each row's largest outputs are made exact afterwards


Parameter: TypeAlias = Linear | Floats  # a plain matrix becomes a tensor


@dataclass(frozen=True)
class CacheShape:
    rows: int
    slots: int  # the most positions that a row can hold
    heads: int
    head_width: int
    group: int = 1  # how many neighbouring heads of queries share each head of keys and values
    reach: int | None = None  # a sliding window: how many positions a token sees, with its own


@dataclass(frozen=True)
class MemoryShape:
    rows: int
    slots: int  # the most states that a row can hold
    width: int  # of a state, and of each head's query
    heads: int
    watched_heads: tuple[tuple[int, int], ...]  # the layers and heads whose scores are kept
    watched_positions: int  # the most tokens of a row

    def watched_in(self, layer: int) -> list[tuple[int, int]]:
        """Each of the layer's watched heads, after its number among all that are watched."""
        return [(at, head) for at, (own, head) in enumerate(self.watched_heads) if own == layer]


@dataclass(frozen=True, slots=True)
class Pick:
    """How to choose from one row of logits. Log-probabilities are among the allowed tokens."""

    first: range
    # More allowed tokens, after `first`. If together they outweigh the best of `first`, they alone
    # are allowed.
    second: range = range(0)
    banned: Sequence[int] = ()
    temperature: float = 0.0
    draw: float = 0.0  # uniform in [0, 1): the quantile to sample, above temperature 0
    count: int = 1  # how many of the best tokens to return, at temperature 0
    listed: range = range(0)  # if given, these tokens are the answer, in place of the best ones

    @property
    def length(self) -> int:
        return len(self.listed) or self.count


class Transducer(NamedTuple):
    """A network that reads a frame and the last token, and scores the next token and its length."""

    # From the tokens' embeddings, the frames and the states, to the logits and the new states. All
    # but the logits are equally wide.
    one_round: Callable[[Tensor, Tensor, list[Tensor]], tuple[Tensor, list[Tensor]]]
    embedding: Tensor
    tokens: int  # their logits come first, and then those of the durations
    blank: int  # it keeps the token and the states before it, and lasts at least a frame
    durations: Sequence[int]  # in frames


class Start(NamedTuple):
    frames: Floats  # from the present one on
    token: int
    states: Floats  # from before that token; a row for each


class Steps(NamedTuple):
    """What one start leads to. Each field has an entry for each round."""

    choices: list[tuple[int, float, int]]  # the likeliest token, its logprob and its duration
    logits: Floats  # of all tokens
    states: Floats

    def after(self, count: int) -> "Steps | None":
        rest = self.choices[count:]
        return Steps(rest, self.logits[count:], self.states[count:]) if rest else None


class Follower(Protocol):
    def __call__(self, starts: Sequence[Start], most_rounds: int) -> list[Steps]:
        """From each start, takes the likeliest steps: at least one, and as many as is cheap."""


class Analysis(NamedTuple):
    """How to make a spectrogram."""

    taper: Floats  # as long as a frame
    mel_bins: int
    least_energy: float  # this is added to each energy, and the next to each band's deviation
    least_deviation: float


class Cache(Protocol):
    """The keys and values of one attention layer, for every row of a decoder's batch."""

    def extend(self, queries_keys_and_values: Tensor, places: Places) -> Tensor:
        """Stores each token at its place, and lets it attend to its row up to there.

        A place may be written again, and the later places of its row are then stale.
        """

    def copy_slots(self, source_row: int, target_row: int, length: int) -> None: ...


class Memory(Protocol):
    """An encoder's states, for every row of a decoder's batch.

    They are both the keys and the values of every layer and head. A score is the plain product of
    a query and a state.
    """

    def fill(self, rows: Sequence[int], states: Tensor, log_weights: Tensor) -> None:
        """`log_weights` has a row for each of `rows`, and a column for each state."""

    def attend(self, layer: int, queries: Tensor, places: Places) -> Tensor:
        """The heads stand side by side, in the queries and in the result."""

    def scores(self, row: int, positions: range, length: int) -> list[Tensor]:
        """Those of each watched head, for the first `length` states. A token's may be shifted."""

    def copy_states(self, source_row: int, target_row: int) -> None: ...

    def copy_scores(self, source_row: int, target_row: int, length: int) -> None:
        """Those of the first `length` tokens, between two rows that hold the same states."""


class Operations(Protocol):
    """One worker's way to compute. Only one thread at a time may use it.

    The defaults are for a supplier that works at once, and keeps no memory of its own.
    """

    window_batch: int = 1  # how many windows it is worth encoding at once
    # Whether it wants few, regular shapes and memory that is allocated once, as a GPU does.
    wants_fixed_shapes: bool = False

    def prepare(self, parameter: Parameter) -> Any:
        """Gives the form that `Weights` holds."""

    def send(self, values: ArrayLike) -> Tensor: ...

    def fetch(self, tensors: Sequence[Tensor]) -> list[Floats]:
        """Waits for the results, once for all of them."""

    def finish(self) -> None:
        """Does the work that was put off. A GPU is not waited for."""
        return

    def rest(self) -> None:
        """Gives back working memory."""
        return

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether a smaller batch might have succeeded."""
        return False

    def recorded(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Speeds up a function of tensors and places, whose operations depend only on their shapes.

        Its result is valid until its next call.
        """
        return function

    def planned(self, function: Pausing) -> Pausing:
        """Speeds up a function of tensors and tables, which all have the same number of rows.

        So must its results, and its operations must not depend on that number. It must fetch
        nothing. It pauses less if the thread has leave to.
        """
        return function

    def table(self, indices: Indices) -> Table:
        return indices

    def new_follower(self, network: Transducer) -> Follower: ...

    def spectrogram(self, padded: Floats, analysis: Analysis) -> Floats:
        """Log mel energies, with a row for each frame. Each band has mean 0 and deviation 1.

        The samples are padded by half of the taper at each end.
        """

    def embed(self, *look_ups: tuple[Tensor, Indices]) -> Tensor:
        """The sum of rows from tables of `Weights`."""

    def take_rows(self, x: Tensor, indices: Indices) -> Tensor:
        """Each row of `indices` names the rows of `x` that stand side by side in the result."""

    def stack(self, parts: Sequence[Tensor]) -> Tensor:
        """One below the other."""

    def linear(
        self, x: Tensor, layer: Any, activation: Activation | None = None, residual: Tensor = None
    ) -> Tensor:
        """The residual is added after the activation."""

    def attention(self, queries_keys_and_values: Tensor, heads: int, log_weights: Tensor) -> Tensor:
        """Self-attention within each window. `log_weights` has a row for each window.

        A key's log weight is added to all its scores, so minus infinity hides it.
        """

    def relative_attention(
        self,
        queries_keys_and_values: Tensor,
        heads: int,
        stops: Table,
        query_biases: Tensor,
        distances: Tensor,
    ) -> Tensor:
        """Self-attention within each window, where a score also depends on the key's distance.

        The windows stand one below the other, and `stops` has for each row the row after its
        window. For each head in turn, `distances` has a row for each value of key position minus
        query position, with 0 in the middle. A query gets the first row of `query_biases` to meet
        the key, and the second to meet that row.
        """

    def normalise(self, x: Tensor, gain_and_shift: Tensor) -> Tensor:
        """A layer norm, for where no linear layer follows."""

    def gate(self, x: Tensor) -> Tensor:
        """The first half of each row, times the sigmoid of the second half."""

    def rectify(self, x: Tensor) -> Tensor:
        """A ReLU, for where it comes after a residual."""

    def lstm(self, sums: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The new hidden values and cells. `sums` has the four gates, in PyTorch's order."""

    def rms_norm(self, x: Tensor, epsilon: float, gains: Tensor = None) -> Tensor:
        """Divides each row by its root mean square. `gains` has one row, or one for each."""

    def rotate(self, x: Tensor, heads: int, turns: Tensor) -> Tensor:
        """Rotary positions for the first `heads` heads of each row. The other columns stay.

        Each channel in the first half of a head turns with its partner in the second half. A row
        of `turns` holds the cosines of those angles, and then their sines.
        """

    def swiglu(self, x: Tensor) -> Tensor:
        """The SiLU of the first half of each row, times the second half."""

    def convolve(
        self,
        x: Tensor,
        indices: Table,
        taps_and_bias: Tensor,
        activation: Activation | None = None,
    ) -> Tensor:
        """A convolution that keeps each column apart, in any number of dimensions.

        Each row of `indices` gives one row of the result, and names the row of `x` under each tap.
        """

    def new_cache(self, shape: CacheShape) -> Cache: ...

    def new_memory(self, shape: MemoryShape) -> Memory: ...

    def places(self, rows: Sequence[int], positions: Sequence[int]) -> Places:
        """A row's tokens must stand together, in order."""

    def pick(self, logits: Tensor, picks: Sequence[Pick]) -> Tensor:
        """Each row holds its tokens in the first half, and their log-probabilities in the second.

        The logits may be overwritten.
        """
