"""Chooses a batch's tokens on the device, so that only a few numbers for each row leave it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from earful.kernels.interface import Pick
from earful.kernels.torch.devices import moved


def pick_on_device(logits: Tensor, picks: Sequence[Pick]) -> Tensor:
    def sent(values: object, dtype: torch.dtype) -> Tensor:
        return moved(torch.tensor(values, dtype=dtype), logits.device)

    table = [
        (p.first.start, p.first.stop, p.second.start, p.second.stop, p.listed.start, p.listed.stop,
         p.temperature, p.draw)
        for p in picks
    ]  # fmt: skip
    *edges, listed_start, listed_stop, temperature, draw = sent(table, torch.float32).T[..., None]
    last = logits.shape[1] - 1
    ids = torch.arange(last + 1, device=logits.device)
    in_first, in_second = ((ids >= edges[at]) & (ids < edges[at + 1]) for at in (0, 2))
    banned = [row * (last + 1) + token for row, pick in enumerate(picks) for token in pick.banned]
    logits = logits.flatten().index_fill(0, sent(banned, torch.int64), -torch.inf).view_as(logits)
    first, second = (logits.masked_fill(~inside, -torch.inf) for inside in (in_first, in_second))
    second_wins = second.logsumexp(1, True) > first.amax(1, True)
    logprobs = torch.where(second_wins | in_second, second, first).log_softmax(1)

    columns = torch.arange(max(pick.length for pick in picks), device=logits.device)
    best = logprobs.topk(max(pick.count for pick in picks)).indices
    best = best[:, columns.clamp(max=best.shape[1] - 1)]
    if any(pick.temperature > 0 for pick in picks):
        cumulative = (logprobs / temperature.clamp(min=1e-6)).softmax(1).cumsum(1)
        # Rounding must not carry a draw past the last allowed token.
        quantile = draw.clamp(max=1 - 1e-6) * cumulative[:, -1:]
        best = torch.where(temperature > 0, (cumulative <= quantile).sum(1, keepdim=True), best)
    best = torch.where(listed_stop > listed_start, listed_start.long() + columns, best)
    best = best.clamp(max=last)
    return torch.cat([best.float(), logprobs.gather(1, best)], 1)  # floats hold token ids exactly
