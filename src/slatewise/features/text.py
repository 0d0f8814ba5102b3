"""Queries and titles as words and letter trigrams, in any script."""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from Stemmer import Stemmer

from slatewise.core.arrays import Ints

_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Chinese, Hangul
_LETTER = rf"(?:[^\W\d_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"  # with Indic vowel signs
_RUN = re.compile(rf"([{_UNSPACED}]+)|({_LETTER}(?:\+\+|#)|{_LETTER}+(?:-{_LETTER}+)*|\d+)")
_DROPPED = re.compile(
    r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]|(?<=\w)['\u2019]s\b"
)  # accents, vowel marks, 's
_STROKES = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})  # which do not decompose


def normal(query: str | None) -> str:
    """One spelling for queries that differ only in case, spacing or the width of their letters."""
    return " ".join(unicodedata.normalize("NFKC", query or "").casefold().split())


def words(text: str) -> list[str]:
    """Without accents. Where a script has no spaces, each character and each pair of them is a word."""
    bare = _DROPPED.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_STROKES)
    found = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFC", bare)):
        found += [*unspaced, *(unspaced[start : start + 2] for start in range(len(unspaced) - 1))]
        found += [*word.split("-"), word.replace("-", "")] if "-" in word else [word] * bool(word)
    return found


def _key(token: str) -> int:
    return int.from_bytes(blake2b(token.encode(), digest_size=7).digest())


@lru_cache(maxsize=100_000)
def _term(word: str) -> int:
    return _key(Stemmer("english", 0).stemWord(word))  # one each time, since threads may not share it


@lru_cache(maxsize=100_000)
def _trigrams(word: str) -> tuple[int, ...]:
    return tuple(_key(f"#{word}#"[start : start + 3]) for start in range(len(word)))


@lru_cache(maxsize=50_000)  # for the items added live, which are indexed again whenever another is
def terms(text: str) -> Ints:
    """A key for each word, the same for "dress" and "Dresses". Keys need no vocabulary to be stored."""
    return np.array([_term(word) for word in words(text)], np.int64)


@lru_cache(maxsize=50_000)
def trigrams(text: str, most_words: int = 30) -> Ints:
    """A key for each of "#dr", "dre", "res", "ess" and "ss#"."""
    return np.array([key for word in words(text)[:most_words] for key in _trigrams(word)], np.int64)
