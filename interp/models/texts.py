"""Models that read: any sentence-transformers model, or a masked LM with its tokens' states averaged."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError

from interp.errors import InterpError
from interp.hub import TRANSFORMERS_FILES, Checkpoint, fetch
from interp.models.devices import pick_device

_REPOSITORIES = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-distilroberta-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "nomic-ai/nomic-embed-text-v1.5",
    "BAAI/bge-large-en-v1.5",
    "intfloat/e5-large-v2",
    "facebook/bart-large-mnli",
    "Alibaba-NLP/gte-Qwen2-1.5B-instruct",
    "Qwen/Qwen3-Embedding-0.6B",
    "FacebookAI/roberta-base",
    "distilbert/distilbert-base-uncased",
)
SHORT_NAMES = {repository.split("/")[1].lower(): repository for repository in _REPOSITORIES}
DEFAULT = "all-MiniLM-L6-v2"
MAX_TOKENS = 512
# Families that were trained to see these words before a text, and one whose own code looks both ways.
_PREFIXES = {"intfloat/e5-": "query: ", "nomic-ai/nomic-embed-text": "classification: "}
_BIDIRECTIONAL = "Alibaba-NLP/gte-Qwen2"
_FILES = (*TRANSFORMERS_FILES, "vocab.txt", "*.model", "[0-9]_*/model.safetensors", "[0-9]_*/*.json")


def load_text_model(name: str | Path = DEFAULT, device: str | None = None) -> "TextModel":
    """A text model by short name, hub id or folder. Its weights load on first use."""
    place, name = pick_device(device), str(name)
    if not Path(name).expanduser().is_dir():
        name = SHORT_NAMES.get(name.lower(), name)
        if "/" not in name:
            known = ", ".join(SHORT_NAMES)
            raise InterpError(f"There is no text model '{name}'; give a hub id, a folder, or one of {known}.")
    found = fetch(name, ["config.json", "modules.json"]).folder
    if not ((found / "config.json").is_file() or (found / "modules.json").is_file()):
        raise InterpError(f"{name} has no config.json; give a sentence-transformers or masked-LM checkpoint.")
    return TextModel(name, place)


class TextModel:
    """Turns texts into vectors, in float32. No code from the checkpoint runs."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device
        self.prefix = next((words for family, words in _PREFIXES.items() if name.startswith(family)), "")

    @property
    def meta(self) -> dict[str, str]:
        return {"model": self.name, "revision": self.checkpoint.revision, "prefix": self.prefix}

    @cached_property
    def checkpoint(self) -> Checkpoint:
        found = fetch(self.name, _FILES)
        if any(found.folder.glob("model*.safetensors")):
            return found
        return fetch(self.name, [*_FILES, "pytorch_model*.bin", "[0-9]_*/pytorch_model.bin"])

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width). A text is cut at the model's own limit, or at 512 tokens."""
        texts = [self.prefix + text for text in texts]
        found = self._model.encode(texts, show_progress_bar=False)
        if not np.isfinite(found).all():
            raise InterpError(f"{self.name} gives NaN or infinite embeddings; check its weights.")
        return found

    @cached_property
    def _model(self) -> Any:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging as transformers_logging

        transformers_logging.set_verbosity_error()  # it lists the unused head of each masked LM
        transformers_logging.disable_progress_bar()
        logging.getLogger("sentence_transformers").setLevel(logging.ERROR)
        try:
            model = SentenceTransformer(
                str(self.checkpoint.folder),
                device=str(self.device),
                trust_remote_code=False,
                model_kwargs={"dtype": torch.float32},
                config_kwargs={"is_causal": False} if self.name.startswith(_BIDIRECTIONAL) else None,
            )
            self._check_weights(model.transformers_model)
            model.max_seq_length = min(model.max_seq_length or MAX_TOKENS, MAX_TOKENS)
            model.encode(["A first text."], show_progress_bar=False)
        except InterpError:
            raise
        except (OSError, ValueError, TypeError, KeyError, RuntimeError, SafetensorError) as error:
            raise InterpError(
                f"{self.name} can't be read as a text model; give a whole sentence-transformers or "
                "masked-LM checkpoint that needs no code of its own."
            ) from error
        return model

    @staticmethod
    def _check_weights(network: Any) -> None:
        """A missing weight is refused, since transformers would make it random. The pooler is not used."""
        if network is None:
            return
        _, report = type(network).from_pretrained(network.name_or_path, output_loading_info=True)
        if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
            raise InterpError(
                f"The weights in {network.name_or_path} lack {min(missing)}; give a whole checkpoint."
            )
