"""Scoring tools by their words: BM25 over split and stemmed names, descriptions and parameters."""

import re
from collections.abc import Sequence

import bm25s  # type: ignore[import-untyped]
import numpy as np
from bm25s.stopwords import STOPWORDS_EN_PLUS  # type: ignore[import-untyped]
from numpy.typing import NDArray
from Stemmer import Stemmer  # type: ignore[import-not-found]

from gateway.protocol.jsonrpc import members, peek
from gateway.views.catalog import Tool

Scores = NDArray[np.float32]

_NAME_WEIGHT = 3
_MAX_TEXT = 8000  # of one tool
_STOPWORDS = frozenset(STOPWORDS_EN_PLUS)
_CAMEL = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, where each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ADDRESS = re.compile(r"https?://\S+|(?<![\w-])[\w-]+\.(?:com|org|net|io|dev)\b\S*")
_FILE = re.compile(r"(?<![\w/-])[\w/-]+\.[a-z][a-z0-9]{1,4}\b")


def split(text: str) -> list[str]:
    return _WORD.findall(_CAMEL.sub(" ", text).lower())


def generalised(query: str) -> str:
    """A request names a thing, such as notes.txt, where a description names its kind."""
    return _FILE.sub(r"file \g<0>", _ADDRESS.sub("URL", query))


def text_of(tool: Tool) -> str:
    """All that a tool says of itself, but its name."""
    fields = tool.fields
    parts = [peek(fields.get("title"), str, ""), peek(fields.get("description"), str, "")]
    for name, schema in members(members(fields["inputSchema"]).get("properties")).items():
        about = members(schema)
        parts += name, peek(about.get("description"), str, ""), *peek(about.get("enum"), list[str], [])
    return " ".join(filter(None, parts))[:_MAX_TEXT]


def _terms(text: str, stemmer: Stemmer) -> list[str]:
    terms: list[str] = stemmer.stemWords([word for word in split(text) if word not in _STOPWORDS])
    return terms


class WordIndex:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._count = len(tools)
        self._stemmer = stemmer = Stemmer("english")  # its own: one must not be used by two threads at once
        documents = [_terms(f"{t.app} {f'{t.name} ' * _NAME_WEIGHT}{text_of(t)}", stemmer) for t in tools]
        self._bm25 = bm25s.BM25() if any(documents) else None
        if self._bm25 is not None:
            self._bm25.index(documents, show_progress=False)

    def scores(self, query: str) -> Scores:
        terms = _terms(query, self._stemmer)
        if self._bm25 is None or not terms:
            return np.zeros(self._count, np.float32)
        scores: Scores = self._bm25.get_scores(terms)
        return scores
