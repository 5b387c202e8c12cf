"""How much of the door one caller may see."""

import os
from functools import lru_cache

from msgspec import json

from gateway.app import Gateway
from gateway.config.roles import STAFF
from gateway.doors.requests import Visitor
from gateway.pii import Engine
from gateway.pii.tokens import TOKEN
from gateway.protocol.faults import Code, Refusal
from gateway.telemetry.overview import AppState, Overview


class Sight:
    def __init__(self, gateway: Gateway, visitor: Visitor) -> None:
        self._gateway = gateway
        self._grant = gateway.policy.grant(visitor.caller.roles)
        self._conceals = gateway.config.pii.tokenize_responses and not visitor.caller.trusted
        # An app that acts for an admin may use the admin's tools, but not run the door.
        self.is_staff = not STAFF.isdisjoint(visitor.caller.roles) and not visitor.credential.depth
        self.sees_refusals = self.is_staff or self._grant.is_gate

    async def overview(self) -> Overview:
        whole = await self._gateway.overseer.overview()
        apps = [app for app in whole.apps if self._grant.uses(app.name)]
        return Overview(apps, whole.refusals if self.sees_refusals else {})

    async def app(self, name: str) -> AppState:
        for app in (await self.overview()).apps:
            if app.name == name:
                return app
        raise Refusal(Code.NOT_FOUND, "there is no app of this name")

    def reveal(self, text: str) -> str:
        """An app's output and errors may be about any caller, so they are for staff."""
        if not (text and self.is_staff):
            return ""
        if not self._conceals:
            return text
        pii = self._gateway.config.pii
        concealed = _engine(tuple(pii.patterns.items()), tuple(pii.fields)).conceal(json.encode([text]), "", "")
        return json.decode(TOKEN.sub(rb"[\1]", concealed[0]), type=list[str])[0] if concealed else text


@lru_cache(maxsize=1)
def _engine(patterns: tuple[tuple[str, str], ...], fields: tuple[str, ...]) -> Engine:
    """Its key is thrown away: only a token's label is shown, so nobody can have an app restore it."""
    return Engine(os.urandom(64), dict(patterns), list(fields))
