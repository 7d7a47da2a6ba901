"""What each arm knows of a text: its length, its words, one class of them, or a model's embedding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from interp.activations.rows import Rows
from interp.files import digest
from interp.models.texts import TextModel
from interp.probes.holdout import Features

MOST_WORDS = 2000
# English's closed classes, with the intensifiers, discourse markers and fillers that can cue delivery.
_FUNCTION_WORDS = """
a an the this that these those some any no every each all both either neither much many more most few less
several such other another i me my mine myself you your yours yourself yourselves he him his himself she her
hers herself it its itself we us our ours ourselves they them their theirs themselves someone somebody
something anyone anybody anything everyone everybody everything nobody nothing none there here now then
who whom whose what which when where why how whatever whether am is are was were be been being have has had
having do does did can cannot could may might must shall should will would ought gonna wanna not never
and or but nor so yet if because as although though while unless until since than about above across after
against along among around at before behind below beside between beyond by down during for from in inside
into like near of off on onto out outside over through to toward towards under up upon with within without
very really quite too just only even also still again ever always actually basically literally totally
absolutely maybe perhaps anyway however well yes yeah okay ok oh ah um uh hmm wow hey please
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
_TOKEN = re.compile(r"\w+(?:'\w+)*|[^\w\s]")


def word_class(text: str, function: bool) -> list[str]:
    """The function words and punctuation of a text, or all the rest."""
    tokens = _TOKEN.findall(text.lower().replace("’", "'"))
    return [token for token in tokens if _is_function(token) == function]


def _is_function(token: str) -> bool:
    return token.split("'")[0] in FUNCTION_WORDS or token.endswith("n't") or not re.match(r"\w", token)


def lengths(text: str) -> tuple[int, int, int]:
    """Words, characters, and syllables guessed from groups of vowels."""
    words = text.lower().split()
    stems = (re.sub(r"(?<=[^l])e\W*$", "", word) for word in words)
    return len(words), len(text), sum(max(1, len(re.findall("[aeiouy]+", stem))) for stem in stems)


_ANALYSERS: dict[str, Any] = {
    "tfidf": "word",
    "content": partial(word_class, function=False),
    "function": partial(word_class, function=True),
}


@dataclass(frozen=True, eq=False)
class Arm:
    """An embedding arm also has its model's name and its `embedded` texts."""

    name: str
    text_model: str | None = None
    embedded: Rows | None = None

    @property
    def key(self) -> str:
        return self.embedded.key if self.embedded else self.name

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """For the arms that learn nothing from the texts."""
        if self.embedded:
            return self.embedded.read([digest(text) for text in texts], "embedding")
        return np.array([lengths(text) for text in texts], np.float32)

    def features(self, texts: Sequence[str]) -> Features:
        if self.name in _ANALYSERS:
            return partial(_bags, np.array(texts, object), _ANALYSERS[self.name])
        vectors = self.vectors(texts)
        return lambda fit, new: (vectors[fit], vectors[new])


REFERENCE_ARMS = tuple(Arm(name) for name in ("length", *_ANALYSERS))


def embedding_arm(model: TextModel, texts: Sequence[str]) -> Arm:
    """Embed the texts that this model has not met before."""
    rows, ordered = Rows("texts", model.meta), sorted(set(texts), key=lambda text: (len(text), text))
    items = {digest(text): text for text in ordered}
    rows.fill(items, lambda some: {"embedding": model.embed(some)}, f"Reading with {model.name}", part=256)
    return Arm("embedding", model.name, rows)


def _bags(texts: np.ndarray, analyser: Any, fit: np.ndarray, new: np.ndarray) -> tuple[Any, Any]:
    """The vocabulary and its weights come from the rows to fit on alone."""
    bags = TfidfVectorizer(analyzer=analyser, max_features=MOST_WORDS, sublinear_tf=True, dtype=np.float32)
    if not any(map(bags.build_analyzer(), texts[fit])):
        return np.zeros((len(fit), 1), np.float32), np.zeros((len(new), 1), np.float32)
    return bags.fit_transform(texts[fit]), bags.transform(texts[new])
