"""What the door's own tools answer. Models never see `_meta`, so the text also says which apps did not answer."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw

from gateway.protocol.calls import TRUE, Outcome
from gateway.protocol.jsonrpc import decode_fields, decode_text, encode, fields_of, raw
from gateway.protocol.names import MODE_KEY, UNAVAILABLE_KEY
from gateway.views.catalog import Listed

_NAMED_IN_A_LIST = 8


def _absence(listed: Listed, most: int | None = None) -> str:
    absent = listed.report.unavailable
    named = ", ".join(f"{entry.app} ({entry.reason})" for entry in absent[:most])
    more = len(absent[most:]) if most else 0
    return f"These apps did not answer, so their tools are missing: {named}{f' and {more} more' if more else ''}."


def answer(listed: Listed, data: Mapping[str, object], *remarks: str) -> Outcome:
    """Some clients show a model the text alone, and some the structured content alone."""
    absent = listed.report.unavailable
    structured = encode({**data, "unavailable": absent} if absent else data)
    outcome = _said([structured.decode(), *remarks], listed)
    outcome.fields["structuredContent"] = Raw(structured)
    return outcome


def failure(message: str, listed: Listed | None = None) -> Outcome:
    """A result and not an error, so that the model reads it and can try again."""
    outcome = _said([message], listed)
    outcome.fields["isError"] = TRUE
    return outcome


def _said(texts: list[str], listed: Listed | None) -> Outcome:
    meta = {}
    if listed is not None and listed.report.unavailable:
        texts, meta = [*texts, _absence(listed)], fields_of(_meta={UNAVAILABLE_KEY: listed.report.unavailable})
    return Outcome(fields_of(content=[{"type": "text", "text": text} for text in texts]) | meta)


def listing(listed: Listed, mode: str, tools: Raw) -> Outcome:
    """The list's own result with these tools in it. The last one's description names the absent apps."""
    if listed.report.unavailable:
        *others, last = msgspec.json.decode(tools, type=list[Raw])
        fields = decode_fields(last)
        description = f"{decode_text(fields['description'])} {_absence(listed, _NAMED_IN_A_LIST)}"
        tools = raw([*others, fields | fields_of(description=description)])
    meta = decode_fields(listed.fields["_meta"]) | {MODE_KEY: raw(mode)}
    return Outcome(listed.fields | {"tools": tools, "_meta": raw(meta)})
