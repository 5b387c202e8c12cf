"""Asking `AppCredentials` as a link does."""

import asyncio
import time

import pytest

from gateway.protocol.calls import LOCAL_ADMIN, Call, Caller, Credential
from gateway.protocol.faults import Outage
from tests.oauth.servers import claims_of


def call_with(token=None):
    if token is None:
        return Call("tools/list", LOCAL_ADMIN)
    claims = claims_of(token)
    return Call("tools/list", Caller(claims["sub"]), credential=Credential(token=token, expires=claims["exp"]))


async def bearer(credentials, call=None):
    call = call or call_with()
    call.authorization = line = await credentials.authorization(call)
    assert line.startswith(b"Authorization: Bearer ") and line.endswith(b"\r\n")
    return line.split()[-1].decode()


async def outage_of(credentials, call=None):
    with pytest.raises(Outage) as caught:
        await credentials.authorization(call or call_with())
    return caught.value.reason.value, caught.value.message


async def until(check):
    """Polls, while the loop goes on running."""
    deadline = time.monotonic() + 20
    while not (await value if asyncio.iscoroutine(value := check()) else value):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.02)
