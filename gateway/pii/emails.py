"""Email addresses. The search finds an @ before a domain, and the local part is then read backwards from it."""

import re

from gateway.pii.escapes import HEX

# Letters beyond ASCII, raw or escaped. Wide scripts put no spaces around an address, so they never mix with narrow.
_NARROW = rb"[\xc3-\xdf][\x80-\xbf]|\\+u0(?:0[c-fC-F]|[1-7]%b)%b|\xe1[\xb8-\xbb][\x80-\xbf]|\\+u1[eE]%b{2}" % (
    (HEX,) * 3
)
_WIDE = (
    rb"(?:[\xe0\xe4-\xed][\x80-\xbf]|\xe3[\x81-\xbf])[\x80-\xbf]"
    rb"|\\+u(?:0[89a-fA-F]%b|30[4-9a-fA-F]|(?:3[1-9a-fA-F]|[4-9a-cA-C]%b|[dD][0-7])%b)%b" % ((HEX,) * 4)
)
_NARROW_BACKWARDS = (
    rb"[\x80-\xbf][\xc3-\xdf]|[\x80-\xbf][\xb8-\xbb]\xe1|%b(?:[c-fC-F]00|%b(?:[1-7]0|[eE]1))u\\{1,8}" % (HEX, HEX)
)
_WIDE_BACKWARDS = (
    rb"[\x80-\xbf](?:[\x80-\xbf][\xe0\xe4-\xed]|[\x81-\xbf]\xe3)"
    rb"|%b(?:%b[89a-fA-F]0|[4-9a-fA-F]03|%b(?:[1-9a-fA-F]3|%b[4-9a-cA-C]|[0-7][dD]))u\\{1,8}" % ((HEX,) * 4)
)
_ASCII_BACKWARDS = rb"(?![bfnrt]\\|%b{4}u\\)[0-9A-Za-z._%%+'-]" % HEX
_LOCAL_BACKWARDS = re.compile(rb"(?:%b|%b){1,64}|(?:%b){1,64}" % (_NARROW_BACKWARDS, _ASCII_BACKWARDS, _WIDE_BACKWARDS))
_REACH = 64 * 13  # the longest that 64 characters can be written

# Decorators after \n, git@host and logo@2x are common in code, so the search itself passes over them.
_LOCAL_END = rb"(?:[0-9A-Zac-eg-mo-qsu-z_+\x80-\xbf-]|[^\\][bfnr]|[^i\\]t|[^g]it|[^\\][0-9A-Za-z._-]git)"
_INNER = rb"(?:[0-9A-Za-z-]|%b)" % _NARROW
_FIRST = rb"(?:(?:[A-Za-z]|%b|[0-9](?:[0-9A-Za-wyz-]|x%b))%b*|[0-9]|(?:%b)+)" % (_NARROW, _INNER, _INNER, _WIDE)
_TOP = rb"(?:xn--[0-9a-z-]+|(?:[A-Za-z]|%b){2,}|(?:%b){2,})" % (_NARROW, _WIDE)
PATTERN = rb"%b((?:@|%%40)%b\.(?:%b+\.)*%b)" % (_LOCAL_END, _FIRST, _INNER, _TOP)

_VERSION_OR_FILE = re.compile(
    rb"@v?[0-9]+\.[0-9x]+[.-]|.*\.(?:png|jpe?g|gif|svg|webp|avif|ico|js|mjs|css|json|ya?ml|tgz|service|socket|timer)$"
)
_REMOTE_PATH_OR_CALL = re.compile(rb":(?:[\w.~-]{0,64}\\*/|[\w-]{1,64}\.git)|\(\)")
_URL_USER_BACKWARDS = re.compile(rb"(?::[\w.%-]{0,64})?/\\*/\\*:")


def locate(text: bytes, at: int, end: int) -> tuple[int, int] | None:
    """The whole address, given its @ and the end of its domain."""
    backwards = text[max(at - _REACH, 0) : at][::-1]
    local = _LOCAL_BACKWARDS.match(backwards)
    if local is None or _URL_USER_BACKWARDS.match(backwards, local.end()):
        return None
    if _VERSION_OR_FILE.match(text, at, end) or _REMOTE_PATH_OR_CALL.match(text, end):
        return None
    length = len(local[0].rstrip(b".%+'-"))
    return (at - length, end) if length else None
