"""A request that was already on its way when a reload closed its link."""

import asyncio

import pytest
import uvloop

from gateway.app import Gateway
from gateway.cluster.place import Place
from gateway.config.load import load
from gateway.protocol.calls import LOCAL_ADMIN, Call
from gateway.protocol.faults import Outage
from tests.door import write_config


def test_it_does_not_run_and_starts_nothing(puppet, tmp_path):
    app = puppet("t", era="legacy")

    async def run():
        gateway = Gateway(load(write_config(tmp_path, {"app": app.config})), "here", Place())
        await gateway.stop_apps()
        before = asyncio.all_tasks()
        try:
            with pytest.raises(Outage) as refused:
                await gateway.links["app"].request(Call("tools/list", LOCAL_ADMIN))
            assert (refused.value.reason, refused.value.delivered, asyncio.all_tasks()) == ("exited", False, before)
        finally:
            await gateway.close()

    uvloop.run(run())
    assert app.requests == []
