"""Which type each tensor of a Voxtral model is stored in."""

from dataclasses import replace

from earful.models.files.ggml_tensor import Tensor, Type, fits
from earful.models.files.gguf_file import Gguf

_LOADABLE = frozenset({
    Type.F32, Type.F16, Type.BF16, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q8_0,
    Type.Q4_K, Type.Q5_K, Type.Q6_K,
})  # fmt: skip
# These tensors suffer most from rounding, so Q4_K_M and Q5_K_M store them as Q6_K.
_SENSITIVE = ("token_embd.", "dec.output.", "attn.v.", "ffn.down.", "ffn.fc2.")


def stored_as(content: Gguf, matrices: Type | None) -> Gguf:
    """If `matrices` is None, each matrix keeps its type, provided that transcribe-cpp loads it."""
    tensors = {
        name: tensor.as_type(_type_for(name, tensor, matrices))
        for name, tensor in content.tensors.items()
    }
    metadata = {key: value for key, value in content.metadata.items() if key != "general.file_type"}
    return replace(content, metadata=metadata, tensors=tensors)


def _type_for(name: str, tensor: Tensor, matrices: Type | None) -> Type:
    if len(tensor.shape) == 3:  # a convolution
        return Type.F16 if tensor.type == Type.F16 else Type.F32
    if len(tensor.shape) == 1 or name.startswith(("frontend.", "enc.pos_emb")):
        return Type.F32
    if matrices is None:
        # transcribe-cpp cannot load Q2_K or Q3_K. Q6_K is so much finer that it adds little error.
        matrices = tensor.type if tensor.type in _LOADABLE else Type.Q6_K
    elif matrices in (Type.Q4_K, Type.Q5_K) and any(part in name for part in _SENSITIVE):
        matrices = Type.Q6_K
    return matrices if fits(tensor.shape, matrices) else Type.F16
