"""The built-in kinds. Each is a regex on raw JSON, whose one group is a candidate, and a check of that candidate.

The regexes are read by RE2, which searches for all at once, and by `re`, which tells them apart at a hit.
A hit costs as much as scanning some kilobytes, so what a regex can rule out, it does.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gateway.pii import emails
from gateway.pii.escapes import HEX

Extent = tuple[int, int] | None


class Detector(NamedTuple):
    label: str
    pattern: bytes
    locate: Callable[[bytes, int, int], Extent]


# A number is not a candidate when it is part of a word, a decimal, a version or a UUID.
_BEFORE = rb"(?:^|[^\w.\\-]|\W-|[^0-9]\.|\\[bfnrt\\]-?|\\u%b{4})" % HEX
_AFTER = rb"(?:$|[^\w.-]|-\W|\.[^0-9])"
_AFTER_PHONE = rb"(?:%b|x[0-9])" % _AFTER
# What stands between a word that names a kind and its value, in prose or in JSON at any depth.
_CUE_GAP = rb"""(?i:[ _-]?(?:number|num|no\.?))?(?:[ :=#*"'\\]|\\[nt]| is )+"""

_NETWORKS = rb"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[0689]\d{12}"
_CARD_GROUPS = rb"[2-6]\d{3}(?:(?: \d{4}){3}(?: \d{3})?|(?:-\d{4}){3}(?:-\d{3})?)|3\d{3}[ -]\d{6}[ -]\d{4,5}"
_SSN = rb"(?:00[1-9]|0[1-9]\d|[1-8]\d\d)-(?:0[1-9]|[1-9]\d)-\d{4}"
_INTERNATIONAL = rb"\+[1-9](?:[ .-]?\(?\d\)?){6,14}"
_NORTH_AMERICAN = rb"(?:1[ .-]?)?\([2-9]\d\d\)[ -]?\d{3}[ .-]\d{4}|(?:1[ .-])?[2-9]\d\d(?:-\d{3}-|\.\d{3}\.)\d{4}"
_PHONE_CUE = rb"(?:(?i:phone|mobile)|(?:[\W_]|\\[nt])(?i:tel\.?|fax|cell))"
_IBAN = rb"[A-Z]{2}\d\d(?:[0-9A-Z]{11,30}|(?: [0-9A-Z]{4}){2,7}(?: [0-9A-Z]{1,3})?)"

_CARD_DIGITS = re.compile(_NETWORKS + rb"|[46]\d{18}")
_NOT_PERSONAL = re.compile(
    rb"(?:(?i:order|invoice|tracking|serial|sku|part|imei|amount|total)(?i:[ _-]?id)?|(?<![A-Za-z])(?i:id)|Id)%b$"
    % _CUE_GAP
)
_CARD_CUE = re.compile(rb"(?i:card)")
_DATE_DECIMAL_OR_ADDRESS = re.compile(rb"\d{4}-\d\d-\d\d.*|\d\d[.-]\d\d[.-]\d{4}|\+?\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}")
_NOT_DIGITS = bytes(set(range(256)) - set(b"0123456789"))


def _as_found(text: bytes, start: int, end: int) -> Extent:
    return start, end


def _unless_named_otherwise(text: bytes, start: int, end: int) -> Extent:
    floor = max(start - 32, 0)
    named = _NOT_PERSONAL.search(text, floor, start)
    return None if named and not _CARD_CUE.search(text, max(named.start() - 5, 0), start) else (start, end)


def _readings(text: bytes, start: int, end: int, shortest: int) -> Iterator[bytes]:
    """The candidate, then the same without its last groups, which may be whatever followed it."""
    while end - start >= shortest:
        yield text[start:end]
        end = text.rfind(b" ", start, end)


def _card(text: bytes, start: int, end: int) -> Extent:
    from stdnum import luhn

    for reading in _readings(text, start, end, 14):
        digits = reading.translate(None, _NOT_DIGITS)
        if _CARD_DIGITS.fullmatch(digits) and luhn.checksum(digits.decode()) == 0:
            return _unless_named_otherwise(text, start, start + len(reading))
    return None


def _iban(text: bytes, start: int, end: int) -> Extent:
    from stdnum import iban

    for reading in _readings(text, start, end, 15):
        if iban.is_valid(reading.decode(), check_country=False):
            return start, start + len(reading)
    return None


def _international_phone(text: bytes, start: int, end: int) -> Extent:
    for reading in _readings(text, start, end, 8):
        if not _DATE_DECIMAL_OR_ADDRESS.fullmatch(reading) and _is_dialable(reading.translate(None, _NOT_DIGITS)):
            return start, start + len(reading.rstrip(b")"))
    return None


def _is_dialable(digits: bytes) -> bool:
    if digits.startswith(b"1"):
        return len(digits) == 11 and digits[1:2] >= b"2"

    import phonenumbers

    try:
        return phonenumbers.is_valid_number(phonenumbers.parse("+" + digits.decode()))
    except phonenumbers.NumberParseException:
        return False


def _named_phone(text: bytes, start: int, end: int) -> Extent:
    if _DATE_DECIMAL_OR_ADDRESS.fullmatch(text, start, end):
        return None
    # A known length tells the number from digits that follow it, and keeps its token the same as elsewhere.
    known = _international_phone(text, start, end) if text.startswith(b"+", start) else None
    return known or (start, start + len(text[start:end].rstrip(b")")))


DETECTORS = [
    Detector("EMAIL", emails.PATTERN, emails.locate),
    Detector("CARD", rb"%b(%b|%b)%b" % (_BEFORE, _NETWORKS, _CARD_GROUPS, _AFTER), _card),
    Detector("SSN", rb"%b(%b)%b" % (_BEFORE, _SSN, _AFTER), _unless_named_otherwise),
    Detector("SSN", rb"(?i:ssn|social[ _-]?security)%b(\d{3}[ .-]?\d\d[ .-]?\d{4})%b" % (_CUE_GAP, _AFTER), _as_found),
    Detector("PHONE", rb"%b(%b)%b" % (_BEFORE, _INTERNATIONAL, _AFTER_PHONE), _international_phone),
    Detector("PHONE", rb"%b(%b)%b" % (_BEFORE, _NORTH_AMERICAN, _AFTER_PHONE), _unless_named_otherwise),
    Detector(
        "PHONE", rb"%b%b(\+?\(?\d\)?(?:[ .-]?\(?\d\)?){6,14})%b" % (_PHONE_CUE, _CUE_GAP, _AFTER_PHONE), _named_phone
    ),
    Detector("IBAN", rb"%b(%b)%b" % (_BEFORE, _IBAN, _AFTER), _iban),
    Detector("IBAN", rb"(?i:iban)%b((?i:%b))%b" % (_CUE_GAP, _IBAN, _AFTER), _iban),
]
