"""The sizes of a stack of Llama-style layers."""

from dataclasses import dataclass

from earful.errors import ModelError


@dataclass(frozen=True)
class Stack:
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_width: int
    norm_epsilon: float
    rope_theta: float
    sliding_window: int  # 0 for none

    def __post_init__(self) -> None:
        counts = (self.layers, self.width, self.hidden, self.heads, self.kv_heads, self.head_width)
        reals = (self.norm_epsilon, self.rope_theta)
        if not (
            all(isinstance(count, int) and 0 < count <= 1 << 17 for count in counts)
            and self.layers <= 256
            and self.heads % self.kv_heads == 0
            and self.head_width % 2 == 0
            and all(isinstance(each, int | float) and each > 0 for each in reals)
            and isinstance(self.sliding_window, int)
            and self.sliding_window >= 0
        ):
            raise ModelError(f"its sizes do not fit together: {self}")
