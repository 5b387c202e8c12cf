"""A tool's arguments as an HTTP request. The service judges their values; here they are only kept in their places."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from msgspec import Raw

from gateway.openapi import styles
from gateway.openapi.bodies import Body
from gateway.openapi.paths import Template, is_one_segment
from gateway.openapi.styles import BadArgument
from gateway.protocol.calls import NULL, Fields
from gateway.protocol.headers import line
from gateway.protocol.jsonrpc import UNREADABLE, decode_fields

BODY = "body"
STYLES = {  # the default first
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
}
MAX_HEAD = 60_000
_HEADER_VALUE = re.compile(r"[ -~]*")


class Parameter(NamedTuple):
    argument: str
    name: str
    place: str
    style: str
    explode: bool
    required: bool


class Request(NamedTuple):
    verb: bytes
    target: bytes
    headers: bytes
    body: bytes


@dataclass
class Operation:
    verb: bytes
    template: Template
    neighbours: list[Template]  # of every operation with this verb
    parameters: list[Parameter]
    body: Body | None
    fixed_query: str
    closed_query: frozenset[str]  # names that carry a credential

    def request(self, given: Raw | None) -> Request:
        """Raises `BadArgument`."""
        try:
            return self._request({} if given is None or given == NULL else decode_fields(given))
        except UNREADABLE as error:
            raise BadArgument(f"the arguments cannot be read: {error}") from None

    def _request(self, arguments: Fields) -> Request:
        if not self._known.keys() >= arguments.keys():
            unknown = next(name for name in arguments if name not in self._known)
            raise BadArgument(f"there is no argument {unknown[:100]!r}; there are: {', '.join(self._known) or 'none'}")
        segments, pairs, headers, body = {}, [], b"", b""
        for argument, name, place, style, explode, required in self.parameters:
            value = arguments.get(argument, NULL)
            if value == NULL:
                if required:
                    raise BadArgument(f"{argument} is required")
            elif place == "query":
                pairs += styles.in_query(name, value, style, explode)
            elif place == "path":
                segments[name] = styles.in_path(name, value, style, explode)
                if not is_one_segment(segments[name]):
                    raise BadArgument(f"{argument} must be one path segment: not empty, `.` or `..`, and with no slash")
            elif _HEADER_VALUE.fullmatch(text := styles.in_header(value, style, explode)):
                headers += line(name.encode(), text.strip().encode())
            else:
                raise BadArgument(f"{argument} goes in a header, so it must be printable ASCII")
        if self.body is not None:
            if BODY in arguments and (self.body.required or arguments[BODY] != NULL):
                media, body = self.body.encoded(arguments[BODY])
                headers += line(b"Content-Type", media.encode())
            elif self.body.required:
                raise BadArgument(f"{BODY} is required")
        target = self._path(segments) + self._query(pairs)
        if len(target) + len(headers) > MAX_HEAD:
            raise BadArgument(f"the path, query and headers come to more than {MAX_HEAD} bytes")
        return Request(self.verb, target.encode(), headers, body)

    def _path(self, segments: dict[str, str]) -> str:
        path = self.template.filled(segments)
        if segments and any(rival.matches(unquote(path)) for rival in self._rivals):
            raise BadArgument("these arguments spell the path of another operation")
        return path

    def _query(self, pairs: list[tuple[str, str]]) -> str:
        if self.closed_query and not self.closed_query.isdisjoint(name.partition("[")[0] for name, _ in pairs):
            raise BadArgument("an argument would set a query parameter that the door sets")
        query = "&".join(filter(None, (styles.query_string(pairs), self.fixed_query)))
        return query and "?" + query

    @cached_property
    def _known(self) -> dict[str, None]:
        return dict.fromkeys([each.argument for each in self.parameters] + ([BODY] if self.body else []))

    @cached_property
    def _rivals(self) -> list[Template]:
        """Policy goes by a tool's name, so one tool must not be a way to another."""
        return [other for other in self.neighbours if self.template.gives_way_to(other)]
