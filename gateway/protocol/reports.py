"""What a door's list says of its apps, in `_meta`."""

from msgspec import Struct, field

from gateway.protocol import names

MALFORMED = "malformed: "  # how the reason begins, for an item that clients would reject


class Absent(Struct, frozen=True):
    app: str
    error: str = ""
    reason: str = ""


class Withheld(Struct, frozen=True):
    app: str
    name: str = ""
    reason: str = ""

    @property
    def is_malformed(self) -> bool:
        return self.reason.startswith(MALFORMED)


class Report(Struct):
    answered: dict[str, int] = field(name=names.ANSWERED_KEY)
    unavailable: list[Absent] = field(default_factory=list, name=names.UNAVAILABLE_KEY)
    withheld: list[Withheld] = field(default_factory=list, name=names.WITHHELD_KEY)
    mode: str = field(default="", name=names.MODE_KEY)  # of a view whose tools are the door's own
