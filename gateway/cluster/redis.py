"""Redis or Valkey between replicas: it carries the bus, and keeps the callers' allowances."""

import asyncio
import os
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from gateway.guards.ledger import AHEAD
from gateway.runtime.bus import EVERYONE, Bus
from gateway.runtime.chores import Backoff, Chores
from gateway.runtime.log import log
from gateway.runtime.recent import Recent
from gateway.runtime.sweep import Deadline

_PATIENCE = 1.0
_LARGEST = 16 << 20  # by default the server cuts off a subscriber for which 32 MB wait
_ENVELOPE = 1024
_FAILURES = (RedisError, OSError, TimeoutError)
_Posts = list[tuple[str, bytes, asyncio.Future[int]]]
_Takes = dict[tuple[str, int], list[asyncio.Future[float | None]]]

# The rule of `guards.ledger.spend`, for a group of requests, on the server's clock. Times are in microseconds.
_SPEND = """
local clock = redis.call('TIME')
local now, waits = clock[1] * 1000000 + clock[2], {}
for i, key in ipairs(KEYS) do
  local step, asked = tonumber(ARGV[2 * i - 1]), tonumber(ARGV[2 * i])
  local whole_at = math.max(tonumber(redis.call('GET', key)) or now, now)
  local granted = math.max(0, math.min(asked, math.floor((now + 60000001 - whole_at) / step)))
  whole_at = whole_at + granted * step
  if granted > 0 then redis.call('SET', key, string.format('%.3f', whole_at), 'PX', 61000) end
  waits[2 * i - 1], waits[2 * i] = granted, math.ceil(whole_at + step - now - 60000000)
end
return waits
"""


class RedisLink:
    """While it is down, everything fails at once, and it keeps trying to come back."""

    def __init__(self, url: str, node: str, key: bytes) -> None:
        self._client = Redis.from_url(url, socket_connect_timeout=_PATIENCE, retry=Retry(NoBackoff(), 0))
        self._spend = self._client.register_script(_SPEND)
        self._cipher = AESGCM(key[:32])  # calls cross the bus with their arguments and their caller's roles
        self._prefix = f"fleetdoor:{key[32:38].hex()}:"  # doors with other secrets may share the server
        self._loop = asyncio.get_running_loop()
        self._posts: _Posts = []
        self._takes: _Takes = {}
        self._in_hand: Recent[tuple[str, int], int] = Recent(10_000)
        self._granted: asyncio.Future[float | None] = self._loop.create_future()
        self._granted.set_result(0)
        self._work = asyncio.Event()
        self._tried = asyncio.Event()
        self._chores = Chores()
        self.is_up = False
        self.bus = Bus(node, self, _LARGEST)
        self._chores.start(self._stay_connected())

    async def first_try(self) -> None:
        await self._tried.wait()

    def post(self, to: str, data: bytes) -> "asyncio.Future[int]":
        future: asyncio.Future[int] = self._loop.create_future()
        if self.is_up and len(data) <= _LARGEST + _ENVELOPE:
            self._posts.append((to, data, future))
            self._work.set()
        else:
            future.set_result(-1 if to == EVERYONE else 0)
        return future

    def take(self, caller: str, rpm: int) -> "asyncio.Future[float | None]":
        """Zero, or the seconds until a request will be let through. None if Redis cannot say."""
        if in_hand := self._in_hand.get((caller, rpm)):
            self._in_hand[caller, rpm] = in_hand - 1
            return self._granted
        future: asyncio.Future[float | None] = self._loop.create_future()
        if self.is_up:
            self._takes.setdefault((caller, rpm), []).append(future)
            self._work.set()
        else:
            future.set_result(None)
        return future

    async def _stay_connected(self) -> None:
        backoff, complained = Backoff(0.1, 1), False
        while True:
            both = Chores()
            try:
                async with self._client.pubsub() as subscription:
                    async with asyncio.timeout(_PATIENCE * 2):
                        await subscription.subscribe(self._channel(EVERYONE), self._channel(self.bus.node))
                        for _ in range(2):
                            await subscription.get_message(timeout=None)
                    self.is_up, complained = True, False
                    self._tried.set()
                    backoff.reset()
                    log.info("redis connected")
                    ends = [both.start(self._until_failure(work)) for work in (self._read(subscription), self._write())]
                    raise await next(asyncio.as_completed(ends))
            except _FAILURES as error:
                if not complained:
                    log.error("redis is down; limits are this replica's own until it is back", error=repr(error))
                complained = True
            finally:
                self.is_up = False
                await both.close()
                self._give_up(self._posts, self._takes)
            self._tried.set()
            await backoff.pause()

    async def _until_failure(self, work: Coroutine[Any, Any, NoReturn]) -> Exception:
        try:
            await work
        except _FAILURES as error:
            return error

    def _channel(self, node: str) -> str:
        return f"{self._prefix}node:{node}"

    async def _read(self, subscription: PubSub) -> NoReturn:
        while True:
            message = await subscription.get_message(ignore_subscribe_messages=True, timeout=None)
            if message is not None:
                with suppress(InvalidTag, ValueError):
                    sealed = message["data"]
                    self.bus.receive(self._cipher.decrypt(sealed[:12], sealed[12:], message["channel"]))

    async def _write(self) -> NoReturn:
        while True:
            with suppress(TimeoutError), Deadline(_PATIENCE):
                await self._work.wait()
            self._work.clear()
            posts, takes, self._posts, self._takes = self._posts, self._takes, [], {}
            try:
                with Deadline(_PATIENCE + sum(len(data) for _, data, _ in posts) / 10e6):
                    if takes:
                        await self._take_all(takes)
                    if posts or not takes:
                        await self._post_all(posts)
            finally:
                self._give_up(posts, takes)

    async def _take_all(self, takes: _Takes) -> None:
        keys = [f"{self._prefix}rate:{caller}" for caller, _ in takes]
        asked = [(60e6 / rpm, len(waiting) + rpm // AHEAD) for (_, rpm), waiting in takes.items()]
        verdicts = await self._spend(keys, [value for pair in asked for value in pair])
        for (key, waiting), granted, wait in zip(takes.items(), verdicts[::2], verdicts[1::2], strict=True):
            while granted > len(waiting) and self._takes.get(key):  # these came meanwhile, and are next
                waiting.append(self._takes[key].pop(0))
            if key in self._takes and not self._takes[key]:
                del self._takes[key]
            if granted > len(waiting):
                self._in_hand.put(key, granted - len(waiting))
            for index, future in enumerate(waiting):
                if not future.done():
                    future.set_result(0 if index < granted else max(wait, 1) / 1e6)

    async def _post_all(self, posts: _Posts) -> None:
        pipeline = self._client.pipeline(transaction=False)
        for to, data, _ in posts:
            channel, nonce = self._channel(to).encode(), os.urandom(12)
            pipeline.publish(channel, nonce + self._cipher.encrypt(nonce, data, channel))
        pipeline.ping()  # an idle connection must notice a dead server too
        for (to, _, future), reached in zip(posts, await pipeline.execute(), strict=False):
            if not future.done():
                future.set_result(reached - (to == EVERYONE))

    def _give_up(self, posts: _Posts, takes: _Takes) -> None:
        for _, _, posted in posts:
            if not posted.done():
                posted.set_result(-1)
        for taken in (future for waiting in takes.values() for future in waiting if not future.done()):
            taken.set_result(None)
        posts.clear()
        takes.clear()

    async def close(self) -> None:
        await self.bus.close()
        await self._chores.close()
        with suppress(*_FAILURES):
            await self._client.aclose()
