"""The only place that wires the stages together."""

import hashlib
import os
import socket
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.structs import replace

from gateway.cluster.place import Place
from gateway.cluster.relay import Relay
from gateway.config.schema import Config, ConfigError
from gateway.doors.delegation import Delegation
from gateway.doors.entrances import Local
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
from gateway.protocol import names
from gateway.protocol.calls import Change, Handler
from gateway.protocol.events import DOOR, Category, event
from gateway.protocol.seal import Seal
from gateway.roster import Roster, entry_of
from gateway.runtime.chores import Chores
from gateway.runtime.log import log
from gateway.store.contested import ContestedFile
from gateway.store.journal import Journal, NoJournal
from gateway.store.state import State, secret_of
from gateway.supervisor.children import Nursery
from gateway.telemetry.meter import Meter
from gateway.telemetry.overview import AppState, Listed, Overseer
from gateway.telemetry.tracing import tracer_from_environment
from gateway.views import presented

if TYPE_CHECKING:
    from gateway.oauth.verifier import Verifier
    from gateway.pii import Engine

_FIXED_WHILE_RUNNING = ("server", "auth", "audit", "cluster", "telemetry")


class Gateway:
    def __init__(self, config: Config, address: str, place: Place) -> None:
        """`address` is where this door is reached. With the machine and the config it tells doors apart."""
        self.config = config
        self.place = place
        self.id = hashlib.sha256(f"{socket.gethostname()} {config.path.resolve()} {address}".encode()).hexdigest()[:16]
        ancestors = tuple(filter(None, os.environ.get(VIA_VARIABLE, "").split(",")))
        if self.id in ancestors:
            raise ConfigError(f"{config.path}: the doors form a loop: this door was launched by itself")
        self._secret = secret_of(config)
        self._verifier: Verifier | None = None
        self._chores = Chores()
        self.seal = Seal(self._secret.key("seal"))
        self.journal = (
            Journal(self.state, config.audit, leads=not place.parent) if config.audit.enabled else NoJournal()
        )
        self.meter = Meter(self.journal)
        self.tracing = tracer_from_environment()
        self.identity = self._identity()
        self.local = Local(config)
        self.delegation = Delegation(self.seal, self.identity)
        self.policy = Policy(config)
        self.limiter = Limiter(config.limits, place.ledger, place.redis.take if place.redis else None)
        self.changes = Changes(self.id, place.peers, place.family)
        self.nursery = Nursery(config.server.max_starts, place.directory)
        own_keys = secret_of(replace(config, cluster=None)).key
        self._door = Door(
            self.id, ancestors, self.nursery, self.changes.announce, self.journal, own_keys, self._variables
        )
        self.roster = Roster(self._door, place)
        self.fleet = self._federation()
        self.overseer = Overseer(self.meter, self._states, place.family)
        self.views: dict[str, str] = {}
        self._compose(config)
        self.handler = self.guarded(self.fleet.handle)
        self.mcp = presented(self.handler, lambda: self.config.views, lambda: self.config.apps)

    def guarded(self, handler: Handler) -> Handler:
        """A request meets these from the last to the first."""
        handler = self.policy.guard(handler)
        handler = self.limiter.guard(handler)
        if isinstance(self.journal, Journal):
            handler = audited(handler, self.journal)
        if self.config.telemetry.metrics:
            handler = self.meter.guard(handler)
        if self.tracing is not None:
            handler = self.tracing.guard(handler)
        return handler

    def _guarded_app(self, link: Link, engine: "Engine | None") -> Handler:
        """And these, once the federation has found its app."""
        app = link.hop.app
        handler: Handler = link.request
        if app.delegate:
            handler = self.delegation.guard(handler, link.name)
        if self.place.family is None:
            handler = self.limiter.guard_app(handler, lambda: link.in_flight + len(link.hop.parked))
        else:
            handler = self.limiter.guard_shared_app(handler, link.name, lambda: len(link.hop.parked))
        if engine is not None:
            from gateway.guards.pii import PiiGuard

            scope = f"scope:{app.pii_scope}" if app.pii_scope else f"app:{link.name}"
            guard = PiiGuard(handler, engine, self.journal, link.name, scope, self.config.pii.fields, app.delegate)
            handler = guard.handle
        if any(role.confirm for role in self.config.roles.values()):
            handler = confirmed(handler)
        return handler

    def _federation(self) -> Fleet:
        place, life = self.place, self.config.server.question_timeout
        fleet = Fleet(
            self.changes,
            self.seal,
            place.peers,
            ContestedFile(self.config),
            ticket_life=life,
            may_be_public=not self.identity,
        )
        handed_over = self.policy.guard(fleet.handle)  # it has passed the other guards where it arrived
        if place.peers is not None:
            to_peer = Relay(place.peers, "call", lambda _, call: handed_over(call))
            fleet.hand_over = lambda node, call: to_peer.call(node, "", call)
        if place.family is not None:
            to_parent = Relay(place.family, "discover", lambda _, call: handed_over(call))
            if place.parent:  # it is the parent that knows the apps' instructions
                fleet.methods[names.DISCOVER] = lambda call: to_parent.call(place.parent, "", call)
        return fleet

    @cached_property
    def state(self) -> State:
        return State(self.config)

    @property
    def links(self) -> dict[str, Link]:
        return self.roster.links

    def _identity(self) -> Identity | None:
        auth = self.config.auth
        if auth.oidc is None:
            return None if auth.mode == "none" else Identity(self.config, self.state, None)
        from gateway.oauth.verifier import Verifier

        self._verifier = Verifier(auth.oidc)
        return Identity(self.config, self.state, self._verifier.verify)

    def _pii_engine(self) -> "Engine | None":
        pii = self.config.pii
        if not pii.tokenize_responses or (self.identity is None and self.local.caller.trusted):
            return None
        from gateway.pii import Engine

        return Engine(self._secret.key("pii"), pii.patterns, pii.fields)

    @cached_property
    def apps_socket(self) -> str:
        """Where apps that act for their callers reach the door."""
        return self.nursery.socket_path(b"")

    def _variables(self, app: str) -> dict[str, str]:
        if app not in self.delegation.apps:
            return {}
        variables = {"FLEETDOOR_DOOR": self.apps_socket, "FLEETDOOR_APP_KEY": self.delegation.app_key(app)}
        if cluster := self.config.cluster:
            variables |= {"FLEETDOOR_DATABASE": cluster.database, "FLEETDOOR_NODE": cluster.node or self.id}
        return variables

    def _states(self) -> Iterator[AppState]:
        for state in self.roster.states():
            if asked := self.fleet.members[state.name].listers[names.TOOLS.method].asked:
                at, outage = asked
                state.listed = Listed(at, outage.reason.value, outage.message) if outage else Listed(at)
                if outage and not (state.last_failure and state.last_failure.at > at):
                    state.last_failure = state.listed
            yield state

    def _compose(self, config: Config) -> None:
        self.config = config
        self.delegation.apps = {name for name, app in config.apps.items() if app.delegate}
        self.pii = self._pii_engine()
        same, members = self.roster.compose(config), []
        for name, link in self.links.items():
            member = self.fleet.members[name] if name in same else Member(link, self.changes)
            member.handler = self._guarded_app(link, self.pii)
            members.append(member)
        self.fleet.compose(members)
        bases = (config.server.base_path, "/mcp")
        self.views.clear()
        for view in ("", *config.views):
            self.views |= {f"{base}/{view}".rstrip("/") + slash: view for base in bases for slash in ("", "/")}

    def reload(self, config: Config) -> None:
        before = self.config
        for section in _FIXED_WHILE_RUNNING:
            if getattr(config, section) != getattr(before, section):
                log.warning("this section changes only with a restart", section=section)
        config = replace(config, **{section: getattr(before, section) for section in _FIXED_WHILE_RUNNING})
        if config == before:
            return
        self.policy.configure(config)
        self.local.configure(config)
        self.limiter.limits = config.limits
        if self.identity is not None:
            self.identity.configure(config)
        self._compose(config)
        for notification in names.CHANGE_FLAGS:
            self.changes.pass_on(Change("", notification))
        if not self.place.parent:
            self._record_reload(before, config)

    def _record_reload(self, before: Config, config: Config) -> None:
        for name in before.apps | config.apps:
            if entry_of(before, name) != entry_of(config, name):
                action = "app_add" if name not in before.apps else "app_change" if name in config.apps else "app_remove"
                self.journal.note(event(DOOR, Category.PACKAGE_LIFECYCLE, action, name))
        self.journal.note(event(DOOR, Category.SYSTEM_EVENT, "reload", ""))
        log.info("config reloaded", apps=len(config.apps))

    def start(self, sole_client: Raw | None = None) -> None:
        self._door.sole_client = sole_client
        self._chores.start(self.overseer.keep_history())
        self.roster.start()

    async def stop_apps(self) -> None:
        await self.fleet.close()
        await self.roster.close()

    async def close(self) -> None:
        for part in (self._chores, self.identity, self._verifier, self.tracing, self.journal, self.place, self.nursery):
            if part is not None:
                await part.close()
        if "state" in vars(self):
            self.state.close()
