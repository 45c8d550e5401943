"""Sounds at 16 kHz in, words out, by greedy decoding."""

import re
import sys
import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcprep.errors import ModelError, VcprepError
from vcprep.models.encoders.layers import DTYPES
from vcprep.models.encoders.weights import Weights
from vcprep.models.encoders.whisper import TAIL_FRAMES, Whisper
from vcprep.models.hub import Precision
from vcprep.models.words.decoder import Decoder, KeyValueCache
from vcprep.models.words.source import WhisperSource, read_vocabulary
from vcprep.models.words.timing import Transcription, into_words, token_starts
from vcprep.runtime import files
from vcprep.runtime.machine.shortage import is_out_of_memory

_RATE_HZ, _HOP, _WINDOW_FRAMES = 16000, 320, 1500
_MOST_TOKENS_PER_S = 22  # scripts that take several tokens a letter come near this
_LOADING = threading.Lock()
# Whisper learnt on 30 s, and most of its time goes into the silence that pads a clip. With less of that it is as
# accurate, as long as a good deal is left; where it then stumbles, the clip is heard again in full.
_SHORT_WINDOW_S, _SHORT_SILENCE_S, _NEARLY_FULL_S = 12, 4, 25
_WIDEST_SHORTENED = 768  # whisper-small's; larger models have not been shown to bear it
_SURE = -0.5
_FIGURE = re.compile(r"[\d$%&+=@#\u00a3\u00a5\u00a7\u00b0\u00bc-\u00be\u00d7\u20ac]|^ ?[IVX]{2,}$")


def load_recogniser(source: WhisperSource, device: str, precision: Precision) -> "Recogniser":
    """Load the model once for each process, however many tasks and threads use it."""
    with _LOADING:
        return _loaded(source, device, precision)


@lru_cache(maxsize=1)
def _loaded(source: WhisperSource, device: str, precision: Precision) -> "Recogniser":
    try:
        return Recogniser(source, device, precision)
    except Exception as error:  # the readers of weights raise many kinds
        if is_out_of_memory(error):
            raise ModelError(f"{source.name} does not fit in the memory of {device}. Give a smaller --model.") from None
        if isinstance(error, VcprepError):
            raise
        raise ModelError(f"The model in {source.folder} cannot be loaded ({error}). Download it again.") from None


def _needs_full_window(result: Transcription) -> bool:
    """Whether a short window may have misled Whisper, which then mostly begins the text again."""
    words = [word.strip(" .,!?").casefold() for word in result.words]
    begins_again = any(words[at : at + 2] == words[:2] for at in range(1, len(words))) or len(set(words)) == 1
    return result.ran_on or result.confidence < _SURE or begins_again


class Recogniser:
    def __init__(self, source: WhisperSource, device: str, precision: Precision = "fp32") -> None:
        config = files.read_json(source.folder / "config.json")
        generation = files.read_json(source.folder / "generation_config.json")
        self._device = torch.device(device)
        weights = Weights(source.folder, self._device, DTYPES[precision])
        self._encoder = Whisper(weights, config, (config["encoder_layers"],))
        self._scale, self._shift = (weights[f"encoder.layer_norm.{part}"] for part in ("weight", "bias"))
        self._decoder = Decoder(weights, config, generation.get("alignment_heads"))
        self._pieces, self._end = read_vocabulary(source.folder), config["eos_token_id"]
        self._start, self._untimed = config["decoder_start_token_id"], generation["no_timestamps_token_id"]
        self._task = (generation.get("task_to_id") or {}).get("transcribe", 0)
        self._languages = {token.strip("<|>"): number for token, number in (generation.get("lang_to_id") or {}).items()}
        suppressed = torch.zeros(config["vocab_size"])
        suppressed[self._end + 1 :] = suppressed[generation.get("suppress_tokens") or []] = -torch.inf
        self._shortens = self._device.type == "cpu" and config["d_model"] <= _WIDEST_SHORTENED
        self._suppressed = suppressed.to(self._device)
        self._most_sounds = sys.maxsize  # in a batch, until memory has run out

    @cached_property
    def _figures_suppressed(self) -> Tensor:
        from tokenizers.decoders import ByteLevel

        decoder = ByteLevel()
        figures = [token for token, piece in self._pieces.items() if _FIGURE.search(decoder.decode([piece]))]
        return self._suppressed.index_fill(0, torch.tensor(figures, dtype=torch.long, device=self._device), -torch.inf)

    @torch.no_grad()
    def languages(self, sounds: Sequence[np.ndarray]) -> list[dict[str, float]]:
        """How likely each language is, for each sound of up to 30 s."""
        return self._begin(self._decoder.new_cache([self._encode(sound, False) for sound in sounds], 1))[0]

    @torch.no_grad()
    def transcribe(
        self, sounds: Sequence[np.ndarray], language: str | None, *, in_words: bool = False
    ) -> list[Transcription]:
        """Transcribe sounds of up to 30 s. With no language, that of each is detected.

        `in_words` suppresses digits and symbols, so that Whisper must write out what was said.
        """
        results: list[Transcription] = []
        while batch := sounds[len(results) :][: self._most_sounds]:
            suppressed = self._figures_suppressed if in_words else self._suppressed
            try:
                results += self._transcribe_with_retry(batch, language, suppressed)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise ModelError(f"{self._device} ran out of memory. Give a smaller --model.") from None
                self._most_sounds = len(batch) // 2
        return results

    def _transcribe_with_retry(
        self, sounds: Sequence[np.ndarray], language: str | None, suppressed: Tensor
    ) -> list[Transcription]:
        results = self._transcribe_once(sounds, language, suppressed, self._shortens)
        short = [row for row, sound in enumerate(sounds) if len(sound) < _NEARLY_FULL_S * _RATE_HZ]
        if again := [row for row in short if self._shortens and _needs_full_window(results[row])]:
            in_full = self._transcribe_once([sounds[row] for row in again], language, suppressed, False)
            for row, each in zip(again, in_full, strict=True):
                results[row] = each
        return results

    def _encode(self, sound: np.ndarray, shortened: bool) -> Tensor:
        samples = (_WINDOW_FRAMES - TAIL_FRAMES) * _HOP - 1
        if shortened:
            samples = min(samples, max(_SHORT_WINDOW_S * _RATE_HZ, len(sound) + _SHORT_SILENCE_S * _RATE_HZ))
        padded = F.pad(torch.from_numpy(sound).to(self._device), (0, samples - len(sound)))
        (hidden,) = self._encoder.layers(self._encoder.front(padded)[None], None)
        return torch.addcmul(self._shift, hidden[0], self._scale)

    def _begin(self, cache: KeyValueCache) -> tuple[list[dict[str, float]], list[float]]:
        """Decode the first token, and return each sound's language and no-speech probabilities."""
        logits = self._decoder.step(self._all(self._start, cache), cache)[0].cpu()
        shares = logits[:, list(self._languages.values())].softmax(1).tolist()
        languages = [dict(zip(self._languages, row, strict=True)) or {"en": 1.0} for row in shares]
        return languages, logits.softmax(1)[:, self._untimed - 1].tolist()

    def _all(self, token: int, cache: KeyValueCache) -> Tensor:
        return torch.full((cache.cross_kv[0].shape[1],), token, device=self._device)

    def _transcribe_once(
        self, sounds: Sequence[np.ndarray], language: str | None, suppressed: Tensor, shortened: bool
    ) -> list[Transcription]:
        most = self._decoder.most_tokens // 2
        limits = [min(most, 8 + _MOST_TOKENS_PER_S * len(sound) // _RATE_HZ) for sound in sounds]
        cache = self._decoder.new_cache([self._encode(sound, shortened) for sound in sounds], max(limits) + 4)
        languages, no_speech = self._begin(cache)
        if self._languages:
            spoken = [self._languages[language or max(each, key=each.__getitem__)] for each in languages]
            self._decoder.step(torch.tensor(spoken, device=self._device), cache)
            self._decoder.step(self._all(self._task, cache), cache)
        results = []
        for row, (tokens, scores, attentions) in enumerate(self._decode(cache, limits, suppressed)):
            attention = torch.stack(attentions)[..., : len(sounds[row]) // _HOP + 1].float().cpu().numpy()
            words, times_s, firsts = into_words([self._pieces[token] for token in tokens[:-1]], token_starts(attention))
            likeliest = dict(sorted(languages[row].items(), key=lambda pair: -pair[1])[:3])
            ran_on = tokens[-1] != self._end
            by_word = tuple(float(np.mean(scores[first:stop])) for first, stop in pairwise([*firsts, len(tokens) - 1]))
            results.append(
                Transcription(words, times_s, float(np.mean(scores)), no_speech[row], likeliest, ran_on, by_word)
            )
        return results

    def _decode(
        self, cache: KeyValueCache, limits: list[int], suppressed: Tensor
    ) -> list[tuple[list[int], list[float], list[Tensor]]]:
        """For each sound: its tokens, their log probabilities, and the attention (heads, frames) that found each."""
        found: list[tuple[list[int], list[float], list[Tensor]]] = [([], [], []) for _ in limits]
        rows, going, last = list(range(len(limits))), set(range(len(limits))), self._all(self._untimed, cache)
        while going:
            logits, attention = self._decoder.step(last, cache)
            best, last = (logits + suppressed).log_softmax(1).max(1)
            for row, token, score, weights in zip(rows, last.tolist(), best.tolist(), attention, strict=True):
                if row in going:
                    tokens, scores, attentions = found[row]
                    tokens.append(token)
                    scores.append(score)
                    attentions.append(weights)
                    if token == self._end or len(tokens) == limits[row]:
                        going.remove(row)
            if 0 < len(going) <= len(rows) // 2:  # dropping rows copies the cache, which costs a few steps
                kept = torch.tensor([index for index, row in enumerate(rows) if row in going], device=self._device)
                cache.keep(kept)
                rows, last = sorted(going), last[kept]
        return found
