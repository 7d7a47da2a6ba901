"""Word error: what Whisper hears in a clip, against the text that the clip should say."""

import json
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import ctranslate2
import jiwer
import numpy as np
import pandas as pd
import torch
from faster_whisper import WhisperModel
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens
from faster_whisper.vad import VadOptions, get_speech_timestamps
from transformers.models.whisper.english_normalizer import BasicTextNormalizer, EnglishTextNormalizer

from interp.errors import InterpError
from interp.files import atomic, cache_path
from interp.hub import Checkpoint, fetch
from interp.models.devices import pick_device
from interp.progress import progress
from interp.speech.audio import RATE, resample, speech_spans
from interp.speech.clip import Clip
from interp.speech.text import TAG, spoken_words

CPU_MODEL, GPU_MODEL = "openai/whisper-base", "openai/whisper-large-v3-turbo"
FULL = 30  # seconds of input that Whisper was trained on
# On a CPU the encoder's padding is most of the work, so a short clip first tries a short input.
SHORT = (8, 12, 18)
BATCH = 8
TOKENS_A_SECOND = 15  # well above the fastest speech
_FILLERS = {"uhm", "umm", "erm", "uhh"}  # Whisper leaves these out; its normaliser drops um, uh and hmm


class Word(NamedTuple):
    """`text` has its punctuation and any space before it. Times are in seconds."""

    text: str
    start: float
    end: float


class Recogniser:
    """Greedy Whisper. Each clip is its own input, so it hears no other, and results repeat exactly."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, language: str) -> None:
        self.name, self.revision, self.language = checkpoint.name, checkpoint.revision, language
        self.model = WhisperModel(
            str(converted(checkpoint)),
            device.type,
            device.index or 0,
            compute_type="int8" if device.type == "cpu" else "default",
            cpu_threads=torch.get_num_threads(),
        )
        if language not in self.model.supported_languages:
            raise InterpError(f"{self.name} has no language '{language}'; give a code such as en or de.")
        multilingual = self.model.model.is_multilingual
        self.tokenizer = Tokenizer(self.model.hf_tokenizer, multilingual, "transcribe", language)
        spellings = checkpoint.folder / "normalizer.json"
        self.english = EnglishTextNormalizer(json.loads(spellings.read_bytes()) if spellings.exists() else {})
        self.contexts = SHORT if device.type == "cpu" else ()

    def word_errors(self, clips: Sequence[Clip]) -> pd.DataFrame:
        """`transcript` and `wer` for each clip. `wer` is NaN without text, and insertions can pass 1."""
        heard = self.transcribe(clips)
        errors = [self.word_error(clip.text or "", text) for clip, text in zip(clips, heard, strict=True)]
        return pd.DataFrame({"transcript": pd.array(heard, dtype="str"), "wer": np.array(errors, float)})

    def word_error(self, text: str, transcript: str) -> float:
        wanted = self.normalise(text)
        return jiwer.wer(wanted, self.normalise(transcript)) if wanted else np.nan

    def normalise(self, text: str) -> str:
        """Text without tags, case or punctuation; in English, one form for numbers and contractions too."""
        if self.language != "en":
            return BasicTextNormalizer()(TAG.sub(" ", text)).strip()
        return self.english(" ".join(word for word in spoken_words(text) if word not in _FILLERS)).strip()

    def transcribe(self, clips: Sequence[Clip]) -> list[str]:
        """What is said in each clip. Where a voice detector finds no speech, that is nothing."""
        pieces = [(n, piece) for n, clip in enumerate(clips) for piece in _pieces(clip)]
        waiting = defaultdict(list)
        for index, (_, piece) in enumerate(pieces):
            waiting[next((s for s in self.contexts if len(piece) / RATE <= s - 3.5), FULL)].append(index)
        heard = {}
        with progress("Transcribing", len(pieces)) as advance:
            for context in (*self.contexts, FULL):
                for start in range(0, len(waiting[context]), BATCH):
                    batch = waiting[context][start : start + BATCH]
                    results = self._decode([pieces[index][1] for index in batch], context)
                    for index, (text, sure) in zip(batch, results, strict=True):
                        if sure or context == FULL:
                            heard[index] = text
                            advance(1)
                        else:
                            waiting[FULL].append(index)
        texts: list[list[str]] = [[] for _ in clips]
        for index, (n, _) in enumerate(pieces):
            texts[n].append(heard[index])
        return [" ".join(parts) for parts in texts]

    def timed_words(self, audio: np.ndarray) -> list[list[Word]]:
        """The words of a 16 kHz recording of any length, in the segments that Whisper gives them."""
        segments, _ = self.model.transcribe(
            audio,
            language=self.language,
            beam_size=1,
            temperature=0.0,
            condition_on_previous_text=False,  # or one error can repeat for the rest of the recording
            word_timestamps=True,
            vad_filter=True,
        )
        found = [[Word(w.word, float(w.start), float(w.end)) for w in each.words or ()] for each in segments]
        return [words for words in found if words]

    def _decode(self, pieces: list[np.ndarray], context: int) -> list[tuple[str, bool]]:
        """Each piece's text from an input of `context` seconds, and whether Whisper was sure of it.

        A short input can make it loop or guess, so text that repeats itself or is unlikely counts as unsure.
        """
        padded = [np.pad(piece, (0, context * RATE - len(piece))) for piece in pieces]
        features = np.stack([self.model.feature_extractor(piece)[:, :-1] for piece in padded])
        prompt = [*self.tokenizer.sot_sequence, self.tokenizer.no_timestamps]
        caps = [min(10 + round(TOKENS_A_SECOND * len(piece) / RATE), 220) for piece in pieces]
        results = self.model.model.generate(
            self.model.encode(features),
            [prompt] * len(pieces),
            beam_size=1,
            max_length=2 * max(caps) + len(prompt),  # CTranslate2 stops at half of this
            suppress_tokens=get_suppressed_tokens(self.tokenizer, [-1]),
            return_scores=True,
        )
        found = []
        for result, cap in zip(results, caps, strict=True):
            tokens = result.sequences_ids[0]
            triples = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
            sure = len(tokens) < cap and result.scores[0] > -1 and len(set(triples)) == len(triples)
            found.append((self.tokenizer.decode(tokens[:cap]).strip(), sure))
        return found


def _pieces(clip: Clip) -> list[np.ndarray]:
    """A clip's speech at 16 kHz and one level, cut at pauses into pieces that fit Whisper's input."""
    audio = resample(clip.audio, clip.rate, RATE)
    if not len(speech_spans(audio, RATE)):
        return []
    audio = audio * (0.9 / np.abs(audio).max())
    options = VadOptions(min_speech_duration_ms=100, max_speech_duration_s=FULL - 1, speech_pad_ms=400)
    return [audio[span["start"] : span["end"]] for span in get_speech_timestamps(audio, options)]


def converted(checkpoint: Checkpoint) -> Path:
    """The checkpoint in CTranslate2's format, converted on first use and kept in the cache."""
    if (checkpoint.folder / "model.bin").exists():
        return checkpoint.folder
    folder = cache_path("whisper", checkpoint.revision)
    if not folder.exists():
        config = checkpoint.folder / "config.json"
        if not config.exists() or json.loads(config.read_bytes()).get("model_type") != "whisper":
            raise InterpError(f"{checkpoint.name} is not a Whisper model; choose one such as {CPU_MODEL}.")
        copied = ["tokenizer.json", "preprocessor_config.json"]
        converter = ctranslate2.converters.TransformersConverter(str(checkpoint.folder), copy_files=copied)
        with atomic(folder) as scratch:
            converter.convert(str(scratch), quantization="float16")
    return folder


@lru_cache(maxsize=2)
def load_recogniser(name: str | None = None, device: str | None = None, language: str = "en") -> Recogniser:
    """Whisper from a hub id or a folder. The default is whisper-base on a CPU and large-v3-turbo on a GPU."""
    files = ("*.json", "model*.safetensors", "merges.txt", "model.bin", "vocabulary.*")
    if (chosen := pick_device(device)).type == "cuda":
        checkpoint = fetch(name or GPU_MODEL, files)
        try:
            recogniser = Recogniser(checkpoint, chosen, language)
            recogniser._decode([np.zeros(RATE, np.float32)], FULL)  # a missing cuBLAS shows only in use
            return recogniser
        except (RuntimeError, ValueError) as error:
            warnings.warn(
                f"Whisper runs on the CPU, as CTranslate2 failed on the GPU ({error}); "
                "it needs CUDA 12's cuBLAS on the library path.",
                stacklevel=2,
            )
    return Recogniser(fetch(name or CPU_MODEL, files), torch.device("cpu"), language)
