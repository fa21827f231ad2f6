"""Splitting text in any script into terms."""

import functools
import re
import unicodedata
from collections.abc import Collection

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

#: What scikit-learn's stop words lack: parts of contractions, and words with which people ask and
#: comment on any subject. In short texts these would make topics such as "best way".
_FILLER = """
    aren couldn did didn does doesn doing don hasn haven isn ll shouldn ve wasn weren won wouldn
    able best better easiest easy good possible proper properly correct correctly simple way ways
    use used uses using make makes making gets getting got need needed needs want wants try trying
    help know think like just really actually maybe thanks thing things question problem work works
    working
"""
STOP_WORDS = ENGLISH_STOP_WORDS | set(_FILLER.split())
#: Stop words that mean something in a phrase, such as "top up", "interest rate" or "call stack".
_IN_PHRASES = """
    amount back bill bottom call detail empty fill fire front full interest mill move name part side
    system thick thin top
"""
#: More of those, which cannot start one.
PARTICLES = {"down", "off", "out", "up"}
#: The other stop words, which name no topic.
NAMELESS_WORDS = STOP_WORDS - set(_IN_PHRASES.split()) - PARTICLES
#: Those of them that may stand in the middle of a phrase, as in "linq to sql".
LINKING_WORDS = {"and", "by", "for", "in", "of", "on", "to"}

#: Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose words are not set apart by spaces or
#: carry their particles with them.
_UNSPACED = (
    "\u0e01-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
)
#: In ASCII text this finds what `_pattern` does, several times as fast.
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)


@functools.cache
def _pattern() -> re.Pattern[str]:
    """Match a word as the first group, or a run of an unspaced script as the second."""
    # \w leaves out combining marks, such as the vowel signs inside nearly every Hindi word.
    marks = "".join(c for c in map(chr, range(0x300, 0x10000)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W{_UNSPACED}]"
    return re.compile(rf"({letter}(?:{letter}+|[{marks}])+)|([{_UNSPACED}]+)")


def fold(text: str) -> str:
    """Return text without differences of case or of compatible forms, such as full width."""
    return unicodedata.normalize("NFKC", text).casefold()


def tokenize(text: str) -> list[str]:
    """Return the words of two or more characters, and character pairs of unspaced scripts."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    terms = []
    for word, run in _pattern().findall(fold(text)):
        if word:
            terms.append(word)
        else:
            terms.extend(run[start : start + 2] for start in range(max(len(run) - 1, 1)))
    return terms


def terms_of(words: Collection[str] | None) -> set[str]:
    """Return the terms that a user's words, or one string of them, are split into."""
    listed = [words] if isinstance(words, str) else () if words is None else words
    return {term for word in listed for term in tokenize(word)}
