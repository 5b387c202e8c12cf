"""Scoring tools by their meaning, with a sentence embedding model. It needs the `embeddings` extra."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

from gateway.runtime.recent import Recent
from gateway.views.catalog import Tool
from gateway.views.words import Scores, split, text_of

MAX_VECTORS = 20_000
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_TRUNCATION = Truncation(128)


class Model:
    def __init__(self, source: str) -> None:
        """`source` is a folder's absolute path, or a name on the Hugging Face hub."""
        is_folder = Path(source).is_absolute()
        tokenizer, weights = (f"{source}/{name}" if is_folder else hf_hub_download(source, name) for name in _FILES)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are the door's and the apps'
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._known: Recent[bytes, Scores] = Recent(MAX_VECTORS)

    def _embed(self, text: str) -> Scores:
        ids = np.array([self._tokenizer.encode(text, padding=None, truncation=_TRUNCATION).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, {name: given[name] for name in self._inputs})[0][0].mean(axis=0)
        unit: Scores = mean / np.linalg.norm(mean)
        return unit

    def vectors(self, tools: Sequence[Tool]) -> list[Scores]:
        """For one thread at a time."""
        return [self._vector(tool) for tool in tools]

    def _vector(self, tool: Tool) -> Scores:
        """The mean of three readings, so that a long description does not drown the name and the first sentence."""
        name = f"{tool.app} {' '.join(split(tool.name))}"
        texts = name, tool.summary or name, f"{name}: {text_of(tool)}"
        key = hashlib.sha256("\0".join(texts).encode()).digest()
        known = self._known.use(key)
        return self._known.put(key, np.mean([*map(self._embed, texts)], axis=0)) if known is None else known

    def scores(self, vectors: Scores, query: str) -> Scores:
        scores: Scores = np.einsum("td,d->t", vectors, self._embed(query))  # `@` would wake a pool of threads
        return scores
