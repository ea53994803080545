"""Applies a batch of `Choice`s on the device, so that only a few numbers a row leave it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from earful.engines.whisper.runtime import Choice
from earful.models.whisper.vocabulary import Vocabulary


class TorchScorer:
    def __init__(self, vocabulary: Vocabulary, device: torch.device) -> None:
        self._vocabulary = vocabulary
        self._ids = torch.arange(vocabulary.size, device=device)
        self._is_non_speech = self._mask_of(vocabulary.non_speech)
        self._is_blank = self._mask_of([vocabulary.space, vocabulary.end])

    def _mask_of(self, tokens: Sequence[int]) -> Tensor:
        mask = torch.zeros(self._vocabulary.size, dtype=torch.bool)
        mask[list(tokens)] = True
        return mask.to(self._ids.device)

    def controls(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1)[:, self._vocabulary.end : self._vocabulary.first_timestamp]

    def choose(self, logits: Tensor, choices: Sequence[Choice]) -> Tensor:
        """Shape (row, 2, candidate): tokens, which floats hold exactly, and log-probabilities."""
        table = [
            (c.text.start, c.text.stop, c.timestamps.start, c.timestamps.stop, c.ban_non_speech,
             c.ban_blank, c.temperature, c.draw)
            for c in choices
        ]  # fmt: skip
        columns = torch.tensor(table, dtype=torch.float32).to(logits.device, non_blocking=True)
        text_start, text_stop, time_start, time_stop, non_speech, blank, temperature, draw = (
            columns.T[..., None]
        )
        ids, first = self._ids, self._vocabulary.first_timestamp
        allowed = ((ids >= text_start) & (ids < text_stop)) | (
            (ids >= time_start) & (ids < time_stop)
        )
        is_exempt = torch.stack([self._mask_of(choice.allowed) for choice in choices])
        banned = self._is_non_speech & (non_speech > 0) & ~is_exempt
        banned |= self._is_blank & (blank > 0)
        logits = logits.masked_fill(~allowed | banned, -torch.inf)
        # A timestamp is due when all of them together outweigh the best word.
        is_due = logits[:, first:].logsumexp(1, True) > logits[:, :first].amax(1, True)
        logprobs = logits.masked_fill_(is_due & (ids < first), -torch.inf).log_softmax(1)
        best = logprobs.topk(max(choice.count for choice in choices)).indices
        if any(choice.temperature > 0 for choice in choices):
            cumulative = (logprobs / temperature.clamp(min=1e-6)).softmax(1).cumsum(1)
            # Rounding must not carry a draw past the last allowed token.
            quantile = draw.clamp(max=1 - 1e-6) * cumulative[:, -1:]
            drawn = (cumulative <= quantile).sum(1, keepdim=True).clamp(max=len(ids) - 1)
            best = torch.where(temperature > 0, drawn, best)
        return torch.stack([best.float(), logprobs.gather(1, best)], 1)
