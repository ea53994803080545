"""Rewrites Silero's graph with the same weights, inputs and outputs, so that it runs faster.

Silero convolves over the four spectra of each frame, and ONNX Runtime runs such short convolutions
one frame at a time. Here each is one matrix product over all frames.

`python -m tests.audio.silero_graph` writes the file that the package ships. It needs `onnx`.
"""

from pathlib import Path

import numpy as np

from earful.audio.vad import BUILT_IN_MODEL

ORIGINAL = Path(__file__).parent / "silero_vad_16k_sequence.onnx"
SPECTRA, HOP, BINS = 4, 128, 129


class Graph:
    def __init__(self):
        self.nodes, self.constants = [], {}

    def add(self, operation, *inputs, outputs=None, **attributes):
        """An input is the name of an earlier result, or an array."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = outputs or [f"{operation}{len(self.nodes)}"]
        self.nodes.append((operation, names, outputs, attributes))
        return outputs[0]

    def columns(self, rows, start, stop, step=1):
        return self.add("Slice", rows, [start], [stop], [1], [step])

    def _constant(self, values):
        """Equal arrays are stored once."""
        values = np.ascontiguousarray(values)
        same = (name for name, known in self.constants.items() if np.array_equal(known, values))
        name = next(same, f"constant{len(self.constants)}")
        self.constants[name] = values
        return name


def magnitudes(graph, basis):
    """Four spectra of (frames, 129), from windows of 256 samples.

    Cosines are even about a window's middle and sines are odd. Adding and subtracting the window's
    mirrored halves first therefore halves the products. The window's first weight is zero.
    """
    cosines, sines = basis[:BINS, 0, HOP:].T.copy(), basis[BINS:, 0, HOP:].T
    cosines[0] /= 2  # the middle sample is in both halves
    padded = graph.add("Concat", "input", graph.columns("input", 574, 510, -1), axis=1)
    for middle in range(HOP, HOP * (SPECTRA + 1), HOP):
        after = graph.columns(padded, middle, middle + HOP)
        before = graph.columns(padded, middle, middle - HOP, -1)
        real = graph.add("MatMul", graph.add("Add", after, before), cosines)
        imaginary = graph.add("MatMul", graph.add("Sub", after, before), sines)
        squares = (graph.add("Mul", part, part) for part in (real, imaginary))
        yield graph.add("Sqrt", graph.add("Add", *squares))


def convolved(graph, positions, weight, bias, stride):
    """A convolution of width 3 and a ReLU. Taps that fall on padding are left out."""
    for middle in range(0, len(positions), stride):
        taps = [tap for tap in range(3) if 0 <= middle + tap - 1 < len(positions)]
        seen = graph.add("Concat", *(positions[middle + tap - 1] for tap in taps), axis=1)
        matrix = np.concatenate([weight[:, :, tap].T for tap in taps])
        yield graph.add("Relu", graph.add("Gemm", seen, matrix, bias))


def rewritten(weights):
    graph = Graph()
    positions = list(magnitudes(graph, weights["stft.forward_basis_buffer"]))
    for layer, stride in enumerate((1, 2, 2, 1)):
        weight, bias = (weights[f"encoder.{layer}.{part}"] for part in ("weight", "bias"))
        positions = list(convolved(graph, positions, weight, bias, stride))
    states = graph.add(
        "LSTM", graph.add("Unsqueeze", *positions, [1]),
        *(weights[f"onnx::LSTM_{number}"] for number in (209, 210, 211)), "", "h", "c",
        outputs=["states", "hn", "cn"], hidden_size=128,
    )  # fmt: skip
    active = graph.add("Relu", graph.add("Reshape", states, [-1, 128]))
    score = graph.add("MatMul", active, weights["output.weight"][0, :, 0])
    graph.add("Sigmoid", graph.add("Add", score, weights["output.bias"]), outputs=["speech_probs"])
    return graph


def main():
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load(ORIGINAL)
    graph = rewritten({each.name: numpy_helper.to_array(each) for each in model.graph.initializer})
    nodes = [helper.make_node(*node, **attributes) for *node, attributes in graph.nodes]
    constants = [numpy_helper.from_array(values, name) for name, values in graph.constants.items()]
    ends = model.graph.input, model.graph.output
    model.graph.CopyFrom(helper.make_graph(nodes, "silero_vad", *ends, constants))
    onnx.save(model, BUILT_IN_MODEL)


if __name__ == "__main__":
    main()
