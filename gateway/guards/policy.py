"""Who may use what. One decision serves lists and calls."""

import re
from collections.abc import Awaitable
from fnmatch import fnmatchcase
from urllib.parse import unquote

from gateway.config.roles import GATE, Globs, roles_of
from gateway.config.schema import App, Config, View
from gateway.protocol.calls import Call, Handler, Outcome, Route, Scope
from gateway.protocol.faults import Code, Refusal
from gateway.runtime.recent import Recent

_CLIMBS = re.compile(r"[/\\]\.{1,2}(?:[/\\?#]|\Z)")
_IGNORED = re.compile(r"[\t\n\r]")
_CONTROLS = "".join(map(chr, range(33)))
_ALL = View()
_GONE = View(apps=[])


class Grant(Scope):
    """What one set of roles may use through one view. A reload changes it in place, for open streams too."""

    def __init__(self, roles: tuple[str, ...], view: str, config: Config) -> None:
        self._roles = roles
        self._view = view
        self.configure(config)

    def configure(self, config: Config) -> None:
        roles = [role for name, role in roles_of(config).items() if name in self._roles]
        view = config.views.get(self._view, _GONE) if self._view else _ALL
        self.is_gate = GATE in self._roles
        self._allow = Globs(pattern for role in roles for pattern in role.allow or ())
        self._deny = Globs(pattern for role in roles for pattern in role.deny)
        self._confirm = Globs(pattern for role in roles for pattern in role.confirm)
        self._tools = None if view.tools is None else Globs(view.tools)
        self._apps = frozenset(
            app
            for app in config.apps
            if (view.apps is None or app in view.apps)
            and (self.is_gate or self._allow.touch(app))
            and not self._deny.cover(app)
        )
        self._filtered = {
            name: app for name, app in config.apps.items() if app.include_tools is not None or app.exclude_tools
        }
        undenied = [app for app in self._apps if not self._deny.touch(app)]
        # Apps of which everything may be used need no look at the name.
        self._open = frozenset(app for app in undenied if self._allow.cover(app) and app not in self._filtered)
        seen_whole = [app for app in undenied if self.is_gate or self._allow.cover(app)]
        self.whole = len(seen_whole) == len(config.apps) and self._tools is None and bool(roles)
        self.edition = object()

    def uses(self, app: str) -> bool:
        return app in self._apps

    def shows(self, route: Route) -> bool:
        return self._is_offered(route) if self.is_gate else self.allows(route)

    def allows(self, route: Route) -> bool:
        if route.app in self._open and self._tools is None:
            return True
        return self._is_offered(route) and self._allow.match(route.app, route.name)

    def _is_offered(self, route: Route) -> bool:
        if route.app not in self._apps or _either(self._deny, route):
            return False
        if not route.is_tool and _CLIMBS.search(_unquoted(route.name)):  # the app would resolve it, out of our sight
            return self._is_unrestricted(route.app)
        if route.is_tool and self._tools is not None and not self._tools.match(route.app, route.name):
            return False
        app = self._filtered.get(route.app) if route.is_tool else None
        return app is None or _passes_filter(app, route.own_name)

    def _is_unrestricted(self, app: str) -> bool:
        return self._allow.cover(app) and not self._deny.touch(app)

    def confirms(self, route: Route) -> bool:
        if not self._confirm.touch(route.app):
            return False
        return _either(self._confirm, route) or (not route.is_tool and bool(_CLIMBS.search(_unquoted(route.name))))


def _passes_filter(app: App, tool: str) -> bool:
    included = app.include_tools is None or any(fnmatchcase(tool, glob) for glob in app.include_tools)
    return included and not any(fnmatchcase(tool, glob) for glob in app.exclude_tools)


def _either(globs: Globs, route: Route) -> bool:
    """A rule that restricts holds whether or not it spells the app's prefix, and however a URI is escaped."""
    other = route.own_name if route.is_tool else _unquoted(route.own_name)
    return globs.match(route.app, route.name) or globs.match(route.app, other)


def _unquoted(uri: str) -> str:
    """As an app may read it: URL parsers drop tabs and line breaks, and control characters at either end."""
    return _IGNORED.sub("", unquote(unquote(uri))).strip(_CONTROLS)


class Policy:
    def __init__(self, config: Config) -> None:
        self._grants: Recent[tuple[tuple[str, ...], str], Grant] = Recent(10_000)
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config = config
        for grant in self._grants.values():
            grant.configure(config)

    def grant(self, roles: tuple[str, ...], view: str = "") -> Grant:
        return self._grants.get((roles, view)) or self._grants.put((roles, view), Grant(roles, view, self._config))

    def guard(self, inner: Handler) -> Handler:
        """The federation asks and lists only what the call's scope shows, and routes only what it allows."""

        def handle(call: Call) -> Awaitable[Outcome]:
            call.scope = grant = self.grant(call.caller.roles, call.view)
            if call.patient and not grant.whole:
                raise Refusal(Code.FORBIDDEN, "this caller may not see every app here, so it cannot gate a release")
            if grant.is_gate:
                call.patient = True
            return inner(call)

        return handle
