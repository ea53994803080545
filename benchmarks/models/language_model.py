"""What 8 bits, and half precision, cost a real language model that has Voxtral's kind of decoder.

Voxtral's own weights are large, and random ones lack the few huge activations of a trained model.
So this runs SmolLM2 through the same layers, with the tokens forced, against transformers in
float32. For scale, it also rounds only the weights to GGUF types, and lets transformers run those.
"""

import copy

import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.common.measure import exit_if_missed, expect, report
from earful.engines.networks.llama import Layer, Llama, layer_parameters
from earful.kernels.interface import Linear
from earful.kernels.native.library import Team, built_library
from earful.kernels.native.operations import NativeOperations
from earful.kernels.native.paths import runnable_paths
from earful.kernels.native.program import Program
from earful.kernels.torch.operations import TorchOperations
from earful.models.llama import Stack
from harness import corpus

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS, TOKENS = 6, 256


def parameters_of(model):
    def linear(module):
        return Linear(module.weight.numpy())

    for index, own in enumerate(model.model.layers):
        attention, mlp = own.self_attn, own.mlp
        layer = Layer(
            own.input_layernorm.weight.numpy(),
            *map(linear, (attention.q_proj, attention.k_proj, attention.v_proj, attention.o_proj)),
            own.post_attention_layernorm.weight.numpy(),
            *map(linear, (mlp.gate_proj, mlp.up_proj, mlp.down_proj)),
        )
        yield from layer_parameters(f"layers.{index}", layer)
    yield "tokens", model.model.embed_tokens.weight.numpy()
    yield "gains", model.model.norm.weight.numpy()[None]
    yield "output", Linear(model.lm_head.weight.numpy(), gives_logits=True)


def our_logits(model, operations, texts):
    sizes = model.config
    stack = Stack(
        sizes.num_hidden_layers, sizes.hidden_size, sizes.intermediate_size,
        sizes.num_attention_heads, sizes.num_key_value_heads, sizes.head_dim, sizes.rms_norm_eps,
        sizes.rope_parameters["rope_theta"], 0,
    )  # fmt: skip
    weights = {name: operations.prepare(own) for name, own in parameters_of(model)}
    llama = Llama("layers", stack, operations, weights, 1, texts.shape[1])
    for tokens in texts:
        x = operations.embed((weights["tokens"], tokens))
        x = llama.extend(x, [0] * len(tokens), range(len(tokens)))
        x = operations.rms_norm(x, stack.norm_epsilon, weights["gains"])
        yield torch.tensor(operations.fetch([operations.linear(x, weights["output"])])[0])


def their_logits(model, texts):
    return (model(torch.tensor(tokens)[None]).logits[0] for tokens in texts)


def with_rounded_weights(model, type_name):
    model, type = copy.deepcopy(model), gguf.GGMLQuantizationType[type_name]
    for values in model.model.layers.parameters():
        if values.ndim == 2:
            values.copy_(torch.tensor(gguf.dequantize(gguf.quantize(values.numpy(), type), type)))
    return model


def divergence(expected, found):
    """The mean KL divergence for each token, and the share of tokens whose best guess is kept."""
    divergences, kept = [], []
    for theirs, ours in zip(expected, found, strict=True):
        theirs, ours = theirs.log_softmax(1), ours.log_softmax(1)
        divergences.append((theirs.exp() * (theirs - ours)).sum(1).mean())
        kept.append((theirs.argmax(1) == ours.argmax(1)).float().mean())
    return float(np.mean(divergences)), float(np.mean(kept))


def load():
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)


def tokens_of(text, count, length):
    """Each text opens with the start token, on which the largest activations fall."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokens = np.array(tokenizer(text).input_ids[: count * (length - 1)]).reshape(count, -1)
    return np.insert(tokens, 0, tokenizer.bos_token_id, axis=1)


def on_kernels(path):
    library = built_library(path)
    return NativeOperations(Program(library, Team(library, helpers=1, callers=1)))


def main():
    model = load()
    text = " ".join(f"{clip.text.capitalize()}." for clip in corpus.clips("clips"))
    texts = tokens_of(text, TEXTS, TOKENS)
    expected = list(their_logits(model, texts))

    def measured(label, found):
        nats, kept = divergence(expected, found)
        report(f"{label}: KL for each token, same best token", f"{nats:.4f}, {kept:.1%}")
        return nats

    rounded = {
        name: measured(f"{name} weights", their_logits(with_rounded_weights(model, name), texts))
        for name in ("Q8_0", "Q5_0", "Q4_0")
    }
    half = TorchOperations(torch.device("cpu"), torch.float16)
    expect(measured("float16", our_logits(model, half, texts)) < 0.002, "float16 loses little")
    for path in runnable_paths()[:-1] or ["portable"]:
        nats = measured(f"int8, {path}", our_logits(model, on_kernels(path), texts))
        expect(nats < rounded["Q5_0"], f"{path} loses less than 5-bit weights do")
    exit_if_missed()


if __name__ == "__main__":
    main()
