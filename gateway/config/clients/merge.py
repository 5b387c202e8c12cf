"""Several clients' servers, and what a fleetdoor.toml says about them, as one fleet."""

import itertools
import logging
import os
from functools import lru_cache
from pathlib import Path

from gateway.config import rules
from gateway.config.clients.source import Offer, Source
from gateway.config.documents import Table
from gateway.config.roles import Globs
from gateway.config.schema import KINDS, App, Config, ConfigError
from gateway.config.typed import section


def named(sources: list[Source]) -> tuple[dict[str, Offer], dict[str, str]]:
    """Each distinct server under a name of its own, and for each that had to be renamed the name that it wanted."""
    offers: dict[str, Offer] = {}
    renamed: dict[str, str] = {}
    for source in sources:
        for offer in source.offers:
            wanted = "".join(c if c.isprintable() and c not in "/," else "-" for c in offer.name.strip()) or "unnamed"
            first = offers.get(wanted)
            if first is None or (_is_out(first) and not _is_out(offer)):
                offers[wanted] = offer
            elif not _is_out(offer):
                namesakes = [first, *(offers[name] for name in renamed if renamed[name] == wanted)]
                if not any(_are_same(offer, other) for other in namesakes):
                    spares = (
                        f"{wanted}@{source.client.key}{number if number > 1 else ''}" for number in itertools.count(1)
                    )
                    name = next(spare for spare in spares if spare not in offers)
                    offers[name], renamed[name] = offer, wanted
    return offers, renamed


def merged(sources: list[Source], own: Table, confirmed: Globs) -> tuple[Table, dict[str, str]]:
    """The tables of all apps, the config's own first, and the problems of those that clients' files define."""
    offers, renamed = named(sources)
    tables = {name: table for name, table in own.items() if name not in offers or _is_whole(table)}
    problems = {  # a change in a client must not stop the door
        name: f"apps.{name}: no included file has this app; remove the table, or give one of {', '.join(KINDS)}"
        for name, table in tables.items()
        if not _is_whole(table)
    }
    for name, offer in offers.items():
        if name in tables:
            continue
        changes = own.get(name, {})
        stated = section(changes, App, f"apps.{name}")
        if offer.is_this_door or (stated.disabled if "disabled" in changes else offer.disabled):
            tables[name] = {"disabled": True}
            continue
        amended = {} if offer.problem else _amended(offer.table, changes)
        # Only what the client's file brought in is its problem, and an amendment may mend it.
        problem = offer.problem or (_problem_of(name, offer, offer.table) and _problem_of(name, offer, amended))
        if name in renamed and name not in own:  # unasked, it would escape the rules that roles have for its name
            problem = (
                f"{offer.place}: differs from {offers[renamed[name]].place}; in a fleetdoor.toml, give "
                f'[apps."{name}"] a prefix to serve both, or disabled = true'
            )
        if problem:
            problems[name] = problem
        elif unasked := [f"{name}/{tool}" for tool in offer.asked if not confirmed.match(name, tool)]:
            _warn_unasked(name, tuple(dict.fromkeys(unasked)))
        tables[name] = {} if problem else amended
    return tables, problems


@lru_cache(maxsize=1024)  # not again at each reload
def _warn_unasked(name: str, globs: tuple[str, ...]) -> None:
    message = "%s: its client asks before it runs some tools, and the door asks only for a role with confirm = %r"
    logging.getLogger(__name__).warning(message, name, list(globs))


def _is_whole(table: object) -> bool:
    return not isinstance(table, dict) or any(kind in table for kind in KINDS)


def _is_out(offer: Offer) -> bool:
    return offer.disabled or offer.is_this_door


def _are_same(one: Offer, other: Offer) -> bool:
    if one.problem or other.problem:
        return bool(one.problem and other.problem) and one.fields == other.fields
    return one.table == other.table or (_portable(one) is not None and _portable(one) == _portable(other))


def _portable(offer: Offer) -> Table | None:
    """Its table without the directory, if nothing shows that the directory matters."""
    table = offer.table
    if offer.is_placed or "command" not in table:
        return None
    words = [table["command"], *(word.rpartition("=")[2] for word in table["args"]), *table["env"].values()]
    if any(word and not word.startswith("/") and os.path.exists(Path(table["cwd"], word)) for word in words):  # noqa: PTH110
        return None
    return table | {"cwd": ""}


def _problem_of(name: str, offer: Offer, table: Table) -> str:
    try:
        app = section(table, App, f"apps.{name}")
        rules.check_app(name, app)
        rules.check_door(Config(path=Path(), apps={name: app}))  # its oauth is judged there
    except ConfigError as error:
        return offer.place + str(error).removeprefix(f"apps.{name}")
    return ""


def _amended(table: Table, changes: Table) -> Table:
    joined = {key: table.get(key, {}) | changes[key] for key in ("env", "headers", "oauth") if key in changes}
    return table | changes | joined | {"exclude_tools": table["exclude_tools"] + changes.get("exclude_tools", [])}
