"""Parakeet as `transformers` runs it, and as we do, in a form that can be compared."""

from functools import partial

import torch
from transformers import GenerationConfig, ParakeetFeatureExtractor, ParakeetForTDT

from earful.engines.parakeet.encoder import Encoder
from earful.engines.parakeet.features import log_mel
from earful.engines.parakeet.loading import source_of
from earful.engines.parakeet.search import Search
from earful.engines.parakeet.transducer import transducer_of
from earful.kernels.backends import open_backend
from earful.models.parakeet.checkpoint import read_parakeet
from earful.request.options import Options
from earful.request.settings import EngineSettings


class Oracle:
    def __init__(self, folder):
        self._model, report = ParakeetForTDT.from_pretrained(folder, output_loading_info=True)
        assert not report["missing_keys"] and not report["unexpected_keys"], report
        self._extract = ParakeetFeatureExtractor(self._model.config.encoder_config.num_mel_bins)

    @torch.no_grad()
    def run(self, samples):
        """The encoder's frames, and each token with the frame at which it comes."""
        inputs, config = self._extract(samples, sampling_rate=16000), self._model.config
        encoded = self._model.get_audio_features(**inputs)
        frames = encoded.pooler_output[0, : encoded.attention_mask.sum()].numpy()
        blank, size = config.blank_token_id, config.vocab_size
        rules = GenerationConfig(
            decoder_start_token_id=blank, pad_token_id=blank, max_new_tokens=10 * len(frames),
            suppress_tokens=list(range(size, size + len(config.durations))),
        )  # fmt: skip
        found = self._model.generate(**inputs, generation_config=rules)
        durations = found.durations[0]
        timed = zip(found.sequences[0], durations.cumsum(0) - durations, strict=True)
        return frames, [(int(token), int(frame)) for token, frame in timed if token != blank]


class Ours:
    def __init__(self, folder, **settings):
        self._checkpoint = checkpoint = read_parakeet(folder)
        backend = open_backend("Parakeet", source_of(checkpoint), EngineSettings(**settings))
        device = backend.new_worker(0, 1, lambda operations, weights, _: (operations, weights))
        self._encoder = Encoder(checkpoint.dimensions, *device)
        follow = device[0].new_follower(transducer_of(checkpoint, *device))
        self._follow = partial(follow, most_rounds=8)
        self._log_mel = partial(log_mel, device[0], mel_bins=checkpoint.dimensions.mel_bins)

    def run(self, *clips):
        """As the oracle's, for each of the clips, which are encoded in one stack."""
        stack = run_to_end(self._encoder.encode(list(map(self._log_mel, clips))), lambda _: None)
        return [(frames, self._tokens(frames)) for frames in stack]

    def _tokens(self, frames):
        searching = Search(self._checkpoint, Options()).run(frames)
        return [(each.token, each.frame) for each in run_to_end(searching, self._follow)]


def run_to_end(generator, answer):
    """Sends the generator `answer` of each thing that it yields, and gives what it returns."""
    try:
        asked = next(generator)
        while True:
            asked = generator.send(answer(asked))
    except StopIteration as finished:
        return finished.value
