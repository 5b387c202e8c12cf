"""The best tools for a query. Indexes are built on threads, once for each catalog."""

import asyncio
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from gateway.runtime.chores import Chores
from gateway.runtime.log import log
from gateway.runtime.recent import Recent
from gateway.views.catalog import MAX_CATALOGS, Catalog, Tool
from gateway.views.words import Scores, WordIndex, generalised

if TYPE_CHECKING:
    from gateway.views.meanings import Model

_WORDS_WEIGHT = 0.02  # of a BM25 score, beside a cosine
_UNRELATED = 0.1  # a cosine below this is no match
_PATIENCE = 10.0  # how long a search waits for the model, before it goes by words alone
_LOAD_AGAIN_AFTER = 60.0
_BATCH = 16  # tools for each turn on a thread, which cannot be cancelled

Embedding = asyncio.Task[tuple["Model", Scores] | None]


def _load(source: str) -> "Model":
    from gateway.views.meanings import Model

    return Model(source)


class Ranking:
    def __init__(self) -> None:
        self._chores = Chores()
        self._words: Recent[str, asyncio.Task[WordIndex]] = Recent(MAX_CATALOGS)
        self._embeddings: Recent[tuple[str, str], Embedding] = Recent(MAX_CATALOGS, asyncio.Task.cancel)
        self._models: Recent[str, Model] = Recent(4)
        self._failed: Recent[str, float] = Recent(64)
        self._turn = asyncio.Lock()

    async def best(self, catalog: Catalog, source: str, query: str, limit: int) -> tuple[list[Tool], bool]:
        """The tools, and whether the model that `source` names had a say."""
        if not catalog.tools:
            return [], True
        tools, general = list(catalog.tools.values()), generalised(query)
        scores = (await self._word_index(catalog, tools)).scores(general)
        cosines = await self._cosines(catalog, source, general) if source else None
        if cosines is not None:
            scores = np.where((scores > 0) | (cosines > _UNRELATED), 1 + cosines + _WORDS_WEIGHT * scores, 0)
        found = [tools[index] for index in np.argsort(-scores, kind="stable")[:limit] if scores[index] > 0]
        if named := catalog.tools.get(query.strip()):
            found = [named, *(tool for tool in found if tool is not named)][:limit]
        return found, cosines is not None

    async def _word_index(self, catalog: Catalog, tools: list[Tool]) -> WordIndex:
        building = self._words.use(catalog.digest)
        if building is None:
            building = self._words.put(catalog.digest, self._chores.start(asyncio.to_thread(WordIndex, tools)))
        return await asyncio.shield(building)

    async def _cosines(self, catalog: Catalog, source: str, query: str) -> Scores | None:
        embedding = self.prepare(catalog, source)
        if not embedding.done():
            await asyncio.wait([embedding], timeout=_PATIENCE)
        if not embedding.done() or embedding.cancelled() or (ready := embedding.result()) is None:
            return None
        model, vectors = ready
        return model.scores(vectors, query)  # about a millisecond, to which a thread would only add

    def prepare(self, catalog: Catalog, source: str) -> Embedding:
        key = catalog.digest, source
        embedding = self._embeddings.use(key)
        if embedding is None or (embedding.done() and embedding.result() is None):
            embedding = self._embeddings.put(key, self._chores.start(self._embed(catalog, source)))
        return embedding

    async def _embed(self, catalog: Catalog, source: str) -> tuple["Model", Scores] | None:
        tools, vectors = list(catalog.tools.values()), []
        async with self._turn:  # catalogs mostly share their tools, and the model remembers each
            if monotonic() < self._failed.get(source, 0):
                return None
            try:
                model = self._models.use(source) or self._models.put(source, await asyncio.to_thread(_load, source))
                for start in range(0, len(tools), _BATCH):
                    vectors += await asyncio.to_thread(model.vectors, tools[start : start + _BATCH])
            except Exception as error:  # the hub, the tokenizer and the runtime share no narrower class
                self._failed.put(source, monotonic() + _LOAD_AGAIN_AFTER)
                log.error("embedding model failed", model=source, error=str(error)[:500])
                return None
        return model, np.array(vectors, np.float32)
