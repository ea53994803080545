"""Whisper's encoder and decoder as ONNX graphs, built straight from a checkpoint.

Raise `GRAPH_VERSION` in onnx_runtime.py with any change here.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from earful.engines.whisper.onnx.builder import GraphBuilder, Operand
from earful.models.whisper.checkpoint import Checkpoint
from earful.window import Floats

_LOWEST_GELU = -0.17

Projector = Callable[[Floats, Floats | None], str]


def build_graphs(checkpoint: Checkpoint, quantized: bool, folder: Path) -> None:
    with (folder / "weights.bin").open("wb") as weights:
        _Encoder(checkpoint, quantized).save(GraphBuilder(weights), folder / "encoder.onnx")
        _Decoder(checkpoint, quantized, GraphBuilder(weights)).save(folder / "decoder.onnx")


class _Layers:
    """What encoder and decoder have in common."""

    def __init__(self, checkpoint: Checkpoint, quantized: bool) -> None:
        self.checkpoint = checkpoint
        self.sizes = checkpoint.dimensions
        self.quantized = quantized

    def parameters(self, module: str) -> tuple[Floats, Floats]:
        weight = self.checkpoint.tensor(f"{module}.weight")
        if module.endswith("k_proj"):
            return weight, np.zeros(len(weight), np.float32)
        return weight, self.checkpoint.tensor(f"{module}.bias")

    def stacked(self, attention: str, parts: str) -> tuple[Floats, Floats]:
        weights, biases = zip(
            *(self.parameters(f"{attention}.{p}_proj") for p in parts), strict=True
        )
        return np.concatenate(weights), np.concatenate(biases)

    def projector(self, graph: GraphBuilder, x: str, lowest: float | None = None) -> Projector:
        """Multiplies `x` by any number of weights, rounding it only once."""
        return partial(graph.linear_int8 if self.quantized else graph.linear, x)

    def norm(self, graph: GraphBuilder, x: str, module: str) -> str:
        return graph.op("LayerNormalization", x, *self.parameters(module), epsilon=1e-5)

    def add_projected(self, graph: GraphBuilder, x: str, update: str, module: str) -> str:
        return graph.op("Add", x, self.projector(graph, update)(*self.parameters(module)))

    def feed_forward(self, graph: GraphBuilder, x: str, layer: str) -> str:
        weight, bias = self.parameters(f"{layer}.fc1")
        normed = self.norm(graph, x, f"{layer}.final_layer_norm")
        hidden = graph.op("BiasGelu", self.projector(graph, normed)(weight, None), bias)
        project = self.projector(graph, hidden, _LOWEST_GELU)
        return graph.op("Add", x, project(*self.parameters(f"{layer}.fc2")))


class _Encoder(_Layers):
    """One session that runs a chosen stage, so that a pass can pause between layers.

    Stages: the convolutions; each layer; then each decoder layer's keys and values of the audio.
    """

    def save(self, graph: GraphBuilder, path: Path) -> None:
        stage = graph.input("stage", np.int64, [])
        graph.input("x", np.float32, [None, None])
        graph.input("positions", np.int64, [None])
        graph.input("sources", np.int64, [None])
        graph.input("log_weights", np.float32, [None])
        stages: list[Callable[[GraphBuilder], str]] = [
            self._convolutions,
            *(partial(self._layer, index) for index in range(self.sizes.encoder_layers)),
            *(partial(self._keys_and_values, index) for index in range(self.sizes.decoder_layers)),
        ]
        graph.save(path, {graph.switch(stage, stages): np.float32})

    def projector(self, graph: GraphBuilder, x: str, lowest: float | None = None) -> Projector:
        if not self.quantized:
            return super().projector(graph, x)
        return partial(graph.linear_of_rows, graph.rounded_rows(x, lowest), bits=7)

    def _convolutions(self, graph: GraphBuilder) -> str:
        x = graph.reshape(graph.op("Transpose", "x", perm=[1, 0]), 1, self.sizes.mel_bins, -1)
        for module, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            x = graph.op("Conv", x, *self.parameters(module), pads=[1, 1], strides=[stride])
            x = graph.op("Gelu", x)
        x = graph.op("Transpose", graph.reshape(x, self.sizes.width, -1), perm=[1, 0])
        places = self.checkpoint.tensor("encoder.embed_positions.weight")
        return graph.op(
            "Add", graph.op("Gather", x, "sources"), graph.op("Gather", places, "positions")
        )

    def _layer(self, index: int, graph: GraphBuilder) -> str:
        layer = f"encoder.layers.{index}"
        mixed = self._attention(graph, "x", f"{layer}.self_attn")
        x = self.add_projected(graph, "x", mixed, f"{layer}.self_attn.out_proj")
        x = self.feed_forward(graph, x, layer)
        is_last = index == self.sizes.encoder_layers - 1
        return self.norm(graph, x, "encoder.layer_norm") if is_last else x

    def _attention(self, graph: GraphBuilder, x: str, module: str) -> str:
        """Each head gets one more channel: 1 in queries and the fold's log weight in keys.

        That adds the weight to every score with no N x N mask, so flash attention applies.
        """
        heads, width = self.sizes.encoder_heads, self.sizes.width
        head_width = width // heads

        def widened(values: Floats, fill: float) -> Floats:
            by_head = values.reshape(heads, head_width, -1)
            padded = np.pad(by_head, ((0, 0), (0, 1), (0, 0)), constant_values=fill)
            return padded.reshape(-1, *values.shape[1:])

        weights, biases = self.stacked(module, "qkv")
        # Channels with small weights carry large values. Meeting halfway loses least to rounding.
        balance = np.maximum(np.square(weights).mean(axis=0), 1e-12) ** 0.25
        gain, shift = (part * balance for part in self.parameters(f"{module}_layer_norm"))
        project = self.projector(
            graph, graph.op("LayerNormalization", x, gain, shift, epsilon=1e-5)
        )
        query_weight, key_weight, value_weight = np.split(weights / balance, 3)
        query_bias, _, value_bias = np.split(biases, 3)
        scale = head_width**-0.5
        queries = project(widened(query_weight * scale, 0), widened(query_bias * scale, 1))
        keys = project(widened(key_weight, 0), None)
        extra_channels = widened(np.zeros(width, np.float32), 1)[None]
        keys = graph.op("Gemm", graph.reshape("log_weights", -1, 1), extra_channels, keys)
        values = project(value_weight, value_bias)
        batched = [graph.op("Unsqueeze", part, np.array([0])) for part in (queries, keys, values)]
        mixed = graph.op("MultiHeadAttention", *batched, num_heads=heads, scale=1.0)
        return graph.reshape(mixed, -1, width)

    def _keys_and_values(self, index: int, graph: GraphBuilder) -> str:
        return self.projector(graph, "x")(
            *self.stacked(f"decoder.layers.{index}.encoder_attn", "kv")
        )


class _Decoder(_Layers):
    """Runs the fed tokens, packed, against caches that stay in place.

    Attention alone sees the caches' (rows, tokens) grid: `spread` places the packed tokens on it
    and `pack` takes them off. Idle rows have length 0 and cost nothing.
    """

    def __init__(self, checkpoint: Checkpoint, quantized: bool, graph: GraphBuilder) -> None:
        super().__init__(checkpoint, quantized)
        self.graph = graph
        self.outputs: dict[str, type] = {"logits": np.float32, "queries": np.float32}
        self.alignment_queries: list[str] = []

    def save(self, path: Path) -> None:
        graph = self.graph
        for name in ("tokens", "positions", "pack", "scored"):
            graph.input(name, np.int64, [None])
        graph.input("spread", np.int64, [None, None])
        for name in ("fed_counts", "text_last", "audio_last"):
            graph.input(name, np.int32, [None])
        for name in ("text_span", "audio_span"):
            graph.input(name, np.int32, [])
        graph.input("audio_bias", np.float32, [None, 1, None, None])
        graph.input("nothing", np.float32, [None, 0, self.sizes.width])
        if self.quantized:
            graph.input("audio_scales", np.float32, [None, None, self.sizes.width])

        x = graph.op("Add", self._embed("tokens"), self._embed("positions"))
        for index in range(self.sizes.decoder_layers):
            x = self._attend_to_audio(self._attend_to_text(x, index), index)
            x = self.feed_forward(graph, x, f"decoder.layers.{index}")
        x = self.norm(graph, graph.op("Gather", x, "scored"), "decoder.layer_norm")
        output_matrix = self.checkpoint.tensor(self.checkpoint.output_matrix_name)
        logits = (
            graph.linear_of_rows(graph.rounded_rows(x), output_matrix, None, bits=8)
            if self.quantized
            else graph.linear(x, output_matrix)
        )
        graph.multi_op("Identity", [logits], ["logits"])
        graph.multi_op("Concat", self.alignment_queries, ["queries"], axis=1)
        graph.save(path, self.outputs)

    def _embed(self, name: str) -> str:
        table = self.checkpoint.tensor(f"decoder.embed_{name}.weight")
        if not self.quantized:
            return self.graph.op("Gather", table, name)
        halves = self.graph.op("Gather", table.astype(np.float16), name)
        return self.graph.op("CastLike", halves, np.zeros(1, np.float32))

    def _attend_to_text(self, x: str, index: int) -> str:
        graph, module = self.graph, f"decoder.layers.{index}.self_attn"
        normed = self.norm(graph, x, f"{module}_layer_norm")
        packed = self.projector(graph, normed)(*self.stacked(module, "qkv"))
        lengths = ["text_last", "text_span", *[""] * 9, "fed_counts"]
        mixed = self._attend(packed, "", f"text.{index}", np.float32, lengths)
        return self.add_projected(graph, x, mixed, f"{module}.out_proj")

    def _attend_to_audio(self, x: str, index: int) -> str:
        """An 8-bit cache has scales for each window and channel, applied around the attention."""
        graph, module = self.graph, f"decoder.layers.{index}.encoder_attn"
        normed = self.norm(graph, x, f"{module}_layer_norm")
        queries = self.projector(graph, normed)(*self.parameters(f"{module}.q_proj"))
        rest: list[Operand] = ["audio_last", "audio_span", "", "", "", "audio_bias"]
        if self.quantized:
            queries = self._scaled(queries, 2 * index)
            one = np.ones(1, np.float32)
            mixed = self._attend(
                queries, "nothing", f"audio.{index}", np.int8, [*rest, "", one, one], causal=0,
                k_quant_type="PER_TENSOR", v_quant_type="PER_TENSOR", kv_cache_bit_width=8,
            )  # fmt: skip
            mixed = self._scaled(mixed, 2 * index + 1)
        else:
            mixed = self._attend(queries, "nothing", f"audio.{index}", np.float32, rest, causal=0)
        if heads := [head for layer, head in self.checkpoint.alignment_heads if layer == index]:
            by_head = graph.reshape(queries, 0, self.sizes.decoder_heads, -1)
            self.alignment_queries.append(graph.op("Gather", by_head, np.array(heads), axis=1))
        return self.add_projected(graph, x, mixed, f"{module}.out_proj")

    def _scaled(self, x: str, scale_index: int) -> str:
        return self.graph.op(
            "Mul", x, self.graph.op("Gather", "audio_scales", np.array(scale_index))
        )

    def _attend(
        self, queries: str, new: str, cache: str, dtype: type, rest: list[Operand] | list[str],
        **attributes: object,
    ) -> str:  # fmt: skip
        graph, heads = self.graph, self.sizes.decoder_heads
        shape = [None, heads, None, self.sizes.decoder_head_width]
        caches = [graph.input(f"{cache}.{part}", dtype, shape) for part in ("keys", "values")]
        updated = [f"{name}.updated" for name in caches]
        self.outputs |= dict.fromkeys(updated, dtype)
        operands = [graph.op("Gather", queries, "spread"), new, new, *caches, *rest]
        mixed, *_ = graph.multi_op(
            "GroupQueryAttention", operands, [None, *updated],
            num_heads=heads, kv_num_heads=heads, **attributes,
        )  # fmt: skip
        return graph.op("Gather", graph.reshape(mixed, -1, self.sizes.width), "pack")
