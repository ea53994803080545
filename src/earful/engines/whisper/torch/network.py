"""Whisper's layers in PyTorch. Once loaded, nothing here waits for the device."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from earful.engines.whisper.fold import Fold, find_anchors
from earful.models.whisper.checkpoint import Checkpoint, Dimensions
from earful.window import Floats

# Lengths are rounded up to this, so that few shapes occur and fused attention kernels apply.
BUCKET = 64
_AUDIO_SLOTS = 1536


def bucketed(length: int) -> int:
    return -(-length // BUCKET) * BUCKET


def row_bytes(sizes: Dimensions, dtype: torch.dtype) -> int:
    slots = _AUDIO_SLOTS + bucketed(sizes.text_positions)
    return 2 * sizes.decoder_layers * sizes.width * slots * dtype.itemsize


class Caches:
    """Allocated once. Keys and values have shape (layer, 2, row, head, slot, channel)."""

    def __init__(self, network: "Network", rows: int) -> None:
        sizes = network.sizes
        text_slots, channels = bucketed(sizes.text_positions), sizes.decoder_head_width

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, dtype=network.dtype, device=network.device)

        outer = (sizes.decoder_layers, 2, rows, sizes.decoder_heads)
        self.text = zeros(*outer, text_slots, channels)
        self.audio = zeros(*outer, _AUDIO_SLOTS, channels)
        self.audio_bias = zeros(rows, 1, 1, _AUDIO_SLOTS)  # the fold's log weights, then -inf
        self.queries = zeros(len(network.alignment_heads), rows, text_slots, channels)


@dataclass(frozen=True)
class Fed:
    """The tokens of one decoder pass, packed. Attention sees them on a (row, column) grid."""

    tokens: Tensor
    positions: Tensor
    rows: Tensor
    columns: Tensor
    scored: Tensor  # which tokens need logits
    grid: tuple[int, int]
    text_span: int
    audio_span: int


class Network:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        self.sizes = checkpoint.dimensions
        self.vocabulary = checkpoint.vocabulary
        self.alignment_heads = checkpoint.alignment_heads
        self.device, self.dtype = device, dtype
        self._output_name = checkpoint.output_matrix_name
        self._weights = weights = {
            name: torch.tensor(checkpoint.tensor(name)).to(device, dtype)
            for name in [*self.sizes.tensor_shapes(), self._output_name]
        }
        for name in [name for name in weights if name.endswith(".k_proj.weight")]:
            module = name.removesuffix(".k_proj.weight")
            weights[f"{module}.k_proj.bias"] = torch.zeros_like(weights[f"{module}.v_proj.bias"])
            fused = "qkv" if module.endswith("self_attn") else "kv"
            for part in ("weight", "bias"):
                pieces = [weights.pop(f"{module}.{letter}_proj.{part}") for letter in fused]
                weights[f"{module}.{fused}.{part}"] = torch.cat(pieces)
        self.anchors = find_anchors(self.sizes.mel_bins, self._late_states)

    def embed_audio(self, features: Tensor, positions: Tensor, sources: Tensor) -> Tensor:
        x = features.T[None].to(self.dtype)
        for module, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            x = functional.gelu(functional.conv1d(x, *self._of(module), stride, padding=1))
        return x[0].T[sources] + self._weights["encoder.embed_positions.weight"][positions]

    def encode(self, x: Tensor, bias: Tensor, rows: Tensor, caches: Caches) -> None:
        """`x` is (window, position, width), and `bias` is (window, 1, 1, position)."""
        count, length, _ = x.shape
        x = self._encoder_layers(x, bias, self.sizes.encoder_layers)
        x = self._norm(x, "encoder.layer_norm")
        # A mask does not hide what is not a number, so nothing of a row's last window may stay.
        caches.text.index_fill_(2, rows, 0)
        caches.audio.index_fill_(2, rows, 0)
        caches.audio_bias.index_fill_(0, rows, -torch.inf)
        caches.audio_bias[rows, :, :, :length] = bias
        for index in range(self.sizes.decoder_layers):
            packed = self._linear(x, f"decoder.layers.{index}.encoder_attn.kv")
            by_head = packed.view(count, length, 2, self.sizes.decoder_heads, -1)
            caches.audio[index, :, :, :, :length].index_copy_(
                1, rows, by_head.permute(2, 0, 3, 1, 4)
            )

    def decode(self, fed: Fed, caches: Caches) -> Tensor:
        """Writes only the fed tokens' slots, and attends to the others where they lie."""
        heads, grid_rows = self.sizes.decoder_heads, fed.grid[0]
        x = self._weights["decoder.embed_tokens.weight"][fed.tokens]
        x = x + self._weights["decoder.embed_positions.weight"][fed.positions]
        latest = fed.positions.new_zeros(fed.grid).index_put_(
            (fed.rows, fed.columns), fed.positions
        )
        is_later = torch.arange(fed.text_span, device=self.device) > latest[:, None, :, None]
        text_bias = x.new_zeros(is_later.shape).masked_fill_(is_later, -torch.inf)
        audio_bias = caches.audio_bias[:grid_rows, :, :, : fed.audio_span]

        def attend(queries: Tensor, cache: Tensor, bias: Tensor) -> Tensor:
            grid = queries.new_zeros(*fed.grid, *queries.shape[1:])
            grid[fed.rows, fed.columns] = queries
            keys, values = cache[:, :grid_rows, :, : bias.shape[-1]]
            mixed = functional.scaled_dot_product_attention(
                grid.transpose(1, 2), keys, values, bias
            )
            return mixed[fed.rows, :, fed.columns].flatten(1)

        for index in range(self.sizes.decoder_layers):
            layer = f"decoder.layers.{index}"
            normed = self._norm(x, f"{layer}.self_attn_layer_norm")
            packed = self._linear(normed, f"{layer}.self_attn.qkv").view(len(x), 3, heads, -1)
            caches.text[index][:, fed.rows, :, fed.positions] = packed[:, 1:]
            mixed = attend(packed[:, 0], caches.text[index], text_bias)
            x = x + self._linear(mixed, f"{layer}.self_attn.out_proj")
            normed = self._norm(x, f"{layer}.encoder_attn_layer_norm")
            queries = self._linear(normed, f"{layer}.encoder_attn.q_proj").view(len(x), heads, -1)
            for number, (own_layer, head) in enumerate(self.alignment_heads):
                if own_layer == index:
                    caches.queries[number][fed.rows, fed.positions] = queries[:, head]
            mixed = attend(queries, caches.audio[index], audio_bias)
            x = self._feed_forward(x + self._linear(mixed, f"{layer}.encoder_attn.out_proj"), layer)
        x = self._norm(x[fed.scored], "decoder.layer_norm")
        return functional.linear(x, self._weights[self._output_name]).float()

    def _encoder_layers(self, x: Tensor, bias: Tensor | None, count: int) -> Tensor:
        for layer in (f"encoder.layers.{index}" for index in range(count)):
            normed = self._norm(x, f"{layer}.self_attn_layer_norm")
            packed = self._linear(normed, f"{layer}.self_attn.qkv")
            by_head = packed.view(*x.shape[:2], 3, self.sizes.encoder_heads, -1)
            queries, keys, values = by_head.permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(queries, keys, values, bias)
            x = x + self._linear(mixed.transpose(1, 2).flatten(2), f"{layer}.self_attn.out_proj")
            x = self._feed_forward(x, layer)
        return x

    def _late_states(self, features: Floats, fold: Fold) -> Floats:
        inputs = (features, fold.positions, fold.sources)
        x = self.embed_audio(*(torch.as_tensor(part).to(self.device) for part in inputs))
        x = self._encoder_layers(x[None], None, self.sizes.encoder_layers - 1)
        return x[0].float().cpu().numpy()

    def _of(self, module: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{module}.weight"], self._weights[f"{module}.bias"]

    def _linear(self, x: Tensor, module: str) -> Tensor:
        return functional.linear(x, *self._of(module))

    def _norm(self, x: Tensor, module: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._of(module))

    def _feed_forward(self, x: Tensor, layer: str) -> Tensor:
        hidden = self._linear(self._norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return x + self._linear(functional.gelu(hidden), f"{layer}.fc2")
