"""Small random Whisper checkpoints, with the token layouts of models too large to test on."""

import json

import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from earful.models.store.locate import locate

SHAPES = {
    "english": {"vocab_size": 51864, "num_mel_bins": 80, "encoder_layers": 2, "decoder_layers": 2},
    "turbo": {"vocab_size": 51866, "num_mel_bins": 128, "encoder_layers": 3, "decoder_layers": 1},
}


def control_ids(shape):
    end, languages = (50256, 99) if shape == "english" else (50257, 100)
    names = ["endoftext", "startoftranscript", *list(LANGUAGES)[:languages], "translate"]
    names += ["transcribe", "startoflm", "startofprev", "nospeech", "notimestamps"]
    return {f"<|{name}|>": end + index for index, name in enumerate(names)}


def write_random_whisper(folder, shape, dtype=torch.float32, shard_size="1GB"):
    controls = control_ids(shape)
    end = controls["<|endoftext|>"]
    config = WhisperConfig(
        **SHAPES[shape], d_model=64, encoder_attention_heads=4, decoder_attention_heads=2,
        encoder_ffn_dim=96, decoder_ffn_dim=160, max_target_positions=40, pad_token_id=end,
        bos_token_id=end, eos_token_id=end, decoder_start_token_id=end + 1,
        begin_suppress_tokens=[220, end], suppress_tokens=[1, 2, 7],
    )  # fmt: skip
    torch.manual_seed(1)
    model = WhisperForConditionalGeneration(config)
    with torch.no_grad():
        for name, values in model.named_parameters():
            if values.ndim == 1:
                values += 0.2 * torch.randn_like(values)
            else:  # strong positions keep the output varied
                values.normal_(std=1.5 if "positions" in name else values[0].numel() ** -0.5)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    (folder / "generation_config.json").unlink()  # as in many fine-tunes
    pieces = json.loads((locate("tiny") / "tokenizer.json").read_text())["model"]["vocab"]
    (folder / "vocab.json").write_text(json.dumps({p: i for p, i in pieces.items() if i < end}))
    (folder / "added_tokens.json").write_text(json.dumps(controls))
    return folder
