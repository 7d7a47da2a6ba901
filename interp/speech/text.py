"""Written English as the words that are said."""

import re
import unicodedata
from functools import cache
from typing import Any

TAG = re.compile(r"<([A-Za-z_]+)>")
MARKS = ",.!?"

_TITLES = {"mr": "mister", "mrs": "missus", "ms": "miz", "dr": "doctor", "prof": "professor", "vs": "versus"}
_SYMBOLS = {"&": "and", "%": "percent", "+": "plus", "=": "equals", "@": "at", "°": "degrees"}
_MONEY = {"$": ("dollar", "cent"), "£": ("pound", "penny"), "€": ("euro", "cent")}
_PLAIN = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "−": "-"}
    | dict.fromkeys(";:()—–", ",")
    | {symbol: f" {word} " for symbol, word in _SYMBOLS.items()}
)
# Replaced before Unicode's own folding, which would make 11/2 of 1½ and a space of an acute accent.
_TYPED = str.maketrans(
    dict.fromkeys("’‘ʼ´`", "'")
    | {"\xad": "", "½": " one half ", "¼": " one quarter ", "¾": " three quarters "}
    | {"⅓": " one third ", "⅔": " two thirds ", "²": " squared ", "³": " cubed ", "№": " number "}
)
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)"


def spoken_words(text: str) -> list[str]:
    """Lower-case words, with numbers spelled out and <tags> dropped."""
    return [token for token in spoken_tokens(text) if token not in MARKS]


def spoken_tokens(text: str) -> list[str]:
    """`spoken_words`, with the punctuation between them reduced to `MARKS`."""
    text = re.sub(r"(?<=\d) ?(?=[¼½¾⅓⅔])", " and", TAG.sub(" ", text))
    text = unicodedata.normalize("NFKD", text.translate(_TYPED)).lower()
    text = "".join(character for character in text if not unicodedata.combining(character))
    text = re.sub(rf"\b({'|'.join(_TITLES)})\b\.?", lambda match: _TITLES[match[1]] + " ", text)
    text = re.sub(r"\b(?:[a-z]\.){2,}", lambda match: _initials(match[0]), text)
    if re.search(r"\d", text):
        text = _spell_numbers(text)
    return re.findall(rf"[a-z]+(?:'[a-z]+)*|[{MARKS}]", text.translate(_PLAIN))


def split_sentences(text: str) -> list[str]:
    """Split after a full stop, question or exclamation mark, but not after a title or an initial."""
    sentences, start = [], 0
    for match in re.finditer(r"(\w*)([.!?…]+)[\"'”’)]*\s+(?=[^a-z])", text):
        word = match[1].lower()
        if match[2] != "." or not (word in _TITLES or word == "st" or (len(word) == 1 and word.isalpha())):
            sentences.append(text[start : match.end()].strip())
            start = match.end()
    return [sentence for sentence in (*sentences, text[start:].strip()) if sentence]


def _initials(dotted: str) -> str:
    return " ".join("ay" if letter == "a" else letter for letter in dotted.split("."))


def _spell_numbers(text: str) -> str:
    for pattern, spell in (
        (r"(?<![\w.])[-−](?=\d)", lambda m: "minus"),
        (r"(?<=\d)–(?=\d)", lambda m: "to"),
        (r"#(?=\d)", lambda m: "number"),
        (r"(?<!\S)\.(\d+)", lambda m: f"point {_digits(m[1])}"),
        (rf"(?<![\d.,$£€])({_NUMBER}(?:\.\d+)?) ?([$£€])(?!\d)", lambda m: m[2] + m[1]),
        (r"\b(1[1-9]|20)?([1-9]0)'?s\b", _decade),
        (
            rf"([$£€])({_NUMBER}(?:\.\d+)?) ([mb]illion|thousand)",
            lambda m: f"{m[2]} {m[3]} {_MONEY[m[1]][0]}s",
        ),
        (rf"([$£€])({_NUMBER})(?:\.(\d\d))?(?!\.?\d)", _money),
        (rf"([$£€])({_NUMBER}\.\d+)", lambda m: f"{m[2]} {_MONEY[m[1]][0]}s"),
        (r"\b(\d{1,2}):([0-5]\d)(?!\d)", lambda m: _pair(m[1], m[2], "o'clock")),
        (r"(?<=[\d ])(?<=\d)([ap])m\b|(?<=\d )([ap])m\b", lambda m: _initials(f"{m[1] or m[2]}.m")),
        (rf"({_NUMBER})(?:st|nd|rd|th)\b", lambda m: _engine().ordinal(_cardinal(m[1]))),
        (rf"({_NUMBER})\.(\d+)", lambda m: f"{_cardinal(m[1])} point {_digits(m[2])}"),
        (r"(?<![\d,])(1[1-9]|20(?!0))(\d\d)(?!,?\d)", lambda m: _pair(m[1], m[2], "hundred")),
        (_NUMBER, lambda m: _cardinal(m[0])),
    ):
        text = re.sub(pattern, lambda match, spell=spell: f" {spell(match)} ", text)  # type: ignore[misc]
    return text


def _money(match: re.Match[str]) -> str:
    cents = (match[3] or "").lstrip("0")
    amounts = zip(("" if cents and match[2] == "0" else match[2], cents), _MONEY[match[1]], strict=True)
    return " ".join(
        f"{_cardinal(n)} {unit if n == '1' else _engine().plural(unit)}" for n, unit in amounts if n
    )


def _decade(match: re.Match[str]) -> str:
    return f"{_cardinal(match[1]) if match[1] else ''} {_engine().plural(_cardinal(match[2]))}"


def _pair(first: str, second: str, round_word: str) -> str:
    """A year or a time of day, said in two halves."""
    rest = round_word if second == "00" else ("oh " if second[0] == "0" else "") + _cardinal(str(int(second)))
    return f"{_cardinal(str(int(first)))} {rest}"


def _cardinal(number: str) -> str:
    digits = number.replace(",", "")
    if len(digits) > 15 or (digits[0] == "0" and len(digits) > 1):
        return _digits(digits)
    return _engine().number_to_words(int(digits), andword="").replace(",", "")


def _digits(digits: str) -> str:
    return " ".join(_cardinal(digit) for digit in digits)


@cache
def _engine() -> Any:
    import inflect  # takes a second, which text without digits need not pay

    return inflect.engine()
