"""The only place that wires the stages together."""

import asyncio
import hashlib
import os
import socket
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.structs import replace

from gateway.config.schema import Config, ConfigError
from gateway.doors.delegation import Delegation
from gateway.doors.identity import Identity
from gateway.federation.changes import Changes
from gateway.federation.fleet import Fleet
from gateway.federation.member import Member
from gateway.guards.audit import audited
from gateway.guards.confirm import confirmed
from gateway.guards.limit import Limiter
from gateway.guards.policy import Policy
from gateway.links.hop import Door
from gateway.links.launching import VIA_VARIABLE
from gateway.links.link import Link
from gateway.protocol.calls import Change, Handler
from gateway.protocol.events import DOOR, Category, event
from gateway.protocol.names import CHANGE_FLAGS
from gateway.protocol.seal import Seal
from gateway.runtime.chores import Chores
from gateway.runtime.log import log
from gateway.store.journal import Journal, NoJournal
from gateway.store.secret import Secret
from gateway.store.state import State
from gateway.supervisor.children import Nursery
from gateway.views import presented

if TYPE_CHECKING:
    from gateway.oauth.verifier import Verifier
    from gateway.pii import Engine

_FIXED_WHILE_RUNNING = ("server", "auth", "audit")


class Gateway:
    def __init__(self, config: Config, address: str) -> None:
        """`address` is where this door is reached. With the machine and the config it tells doors apart."""
        self.config = config
        self.id = hashlib.sha256(f"{socket.gethostname()} {config.path.resolve()} {address}".encode()).hexdigest()[:16]
        ancestors = tuple(filter(None, os.environ.get(VIA_VARIABLE, "").split(",")))
        if self.id in ancestors:
            raise ConfigError(f"{config.path}: the doors form a loop: this door was launched by itself")
        self._secret = Secret(config.state_dir)
        self._verifier: Verifier | None = None
        self._retiring = Chores()
        self._started = False
        seal, server = Seal(self._secret.key("seal")), config.server
        self.journal = Journal(self.state, config.audit.retention_days) if config.audit.enabled else NoJournal()
        self.identity = self._identity()
        self.delegation = Delegation(seal, self.identity)
        self.policy = Policy(config)
        self.limiter = Limiter(config.limits)
        self.changes = Changes(self.id)
        self.nursery = Nursery(server.max_starts)
        self._door = Door(
            self.id, ancestors, self.nursery, self.changes.announce, self.journal, self._secret.key, self._variables
        )
        self.fleet = Fleet(self.changes, seal, ticket_life=server.question_timeout, may_be_public=not self.identity)
        self.links: dict[str, Link] = {}
        self.views: dict[str, str] = {}
        self._compose(config, config)
        self.handler = self.guarded(self.fleet.handle)
        self.mcp = presented(self.handler, lambda: self.config.views)

    def guarded(self, handler: Handler) -> Handler:
        """A request meets these from the last to the first."""
        handler = self.policy.guard(handler)
        handler = self.limiter.guard(handler)
        if isinstance(self.journal, Journal):
            handler = audited(handler, self.journal)
        return handler

    def _guarded_app(self, link: Link, engine: "Engine | None") -> Handler:
        """And these, once the federation has found its app."""
        app = link.hop.app
        handler: Handler = link.request
        if app.delegate:
            handler = self.delegation.guard(handler, link.name)
        handler = self.limiter.guard_app(handler, lambda: link.in_flight)
        if engine is not None:
            from gateway.guards.pii import PiiGuard

            scope = f"scope:{app.pii_scope}" if app.pii_scope else f"app:{link.name}"
            handler = PiiGuard(
                handler, engine, self.journal, link.name, scope, self.config.pii.fields, app.delegate
            ).handle
        if any(role.confirm for role in self.config.roles.values()):
            handler = confirmed(handler)
        return handler

    @cached_property
    def state(self) -> State:
        return State(self.config)

    def _identity(self) -> Identity | None:
        auth = self.config.auth
        if auth.oidc is None:
            return None if auth.mode == "none" else Identity(self.config, self.state, None)
        from gateway.oauth.verifier import Verifier

        self._verifier = Verifier(auth.oidc)
        return Identity(self.config, self.state, self._verifier.verify)

    def _pii_engine(self) -> "Engine | None":
        pii = self.config.pii
        if self.identity is None or not pii.tokenize_responses:  # without authentication every caller is trusted
            return None
        from gateway.pii import Engine

        return Engine(self._secret.key("pii"), pii.patterns, pii.fields)

    @cached_property
    def apps_socket(self) -> str:
        """Where apps that act for their callers reach the door."""
        return self.nursery.socket_path()

    def _variables(self, app: str) -> dict[str, str]:
        if app not in self.delegation.apps:
            return {}
        return {"FLEETDOOR_DOOR": self.apps_socket, "FLEETDOOR_APP_KEY": self.delegation.app_key(app)}

    def _compose(self, before: Config, config: Config) -> None:
        """Apps whose settings are the same keep their links, and so their processes."""
        self.config, old = config, self.links
        self.delegation.apps = {name for name, app in config.apps.items() if app.delegate}
        same = {name for name in old if _entry(before, name) == _entry(config, name)}
        self.links = {name: old[name] if name in same else Link(name, config, self._door) for name in config.apps}
        engine = self._pii_engine()
        members = []
        for name, link in self.links.items():
            member = self.fleet.members[name] if name in same else Member(link, self.changes)
            member.handler = self._guarded_app(link, engine)
            members.append(member)
            if self._started and name not in same:
                link.start()
        for name in old.keys() - same:
            self._retiring.start(self._retire(old[name], self.fleet.members[name]))
        self.fleet.compose(members)
        bases = (config.server.base_path, "/mcp")
        self.views.clear()
        for view in ("", *config.views):
            self.views |= {f"{base}/{view}".rstrip("/") + slash: view for base in bases for slash in ("", "/")}

    async def _retire(self, link: Link, member: Member) -> None:
        try:
            await member.chores.close()
            while link.is_busy:  # each call has a deadline
                await asyncio.sleep(0.05)
        finally:
            await link.close()

    def reload(self, config: Config) -> None:
        before = self.config
        for section in _FIXED_WHILE_RUNNING:
            if getattr(config, section) != getattr(before, section):
                log.warning("this section changes only with a restart", section=section)
        config = replace(config, **{section: getattr(before, section) for section in _FIXED_WHILE_RUNNING})
        if config == before:
            return
        self.policy.configure(config)
        self.limiter.limits = config.limits
        if self.identity is not None:
            self.identity.configure(config)
        self._compose(before, config)
        for name in before.apps | config.apps:
            if _entry(before, name) != _entry(config, name):
                action = "app_add" if name not in before.apps else "app_change" if name in config.apps else "app_remove"
                self.journal.note(event(DOOR, Category.PACKAGE_LIFECYCLE, action, name))
        self.journal.note(event(DOOR, Category.SYSTEM_EVENT, "reload", ""))
        for notification in CHANGE_FLAGS:
            self.changes.announce(Change("", notification))
        log.info("config reloaded", apps=len(config.apps))

    def start(self, sole_client: Raw | None = None) -> None:
        self._door.sole_client, self._started = sole_client, True
        for link in self.links.values():
            link.start()

    @property
    def settled(self) -> bool:
        return all(link.keeper is None or link.keeper.settled for link in self.links.values())

    async def stop_apps(self) -> None:
        await self.fleet.close()
        await asyncio.gather(self._retiring.close(), *(link.close() for link in self.links.values()))

    async def close(self) -> None:
        for part in (self.identity, self._verifier, self.journal, self.nursery):
            if part is not None:
                await part.close()
        if "state" in vars(self):
            self.state.close()


def _entry(config: Config, name: str) -> tuple[object, object]:
    return config.apps.get(name), config.problems.get(name)
