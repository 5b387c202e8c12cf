"""The tests of `if` and `until`."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

from subsystems.hoziron import templates
from subsystems.hoziron.definitions import Condition
from subsystems.hoziron.failure import Failure


def _number(value: Any) -> Decimal:
    """Strings count, since money travels as text."""
    try:
        if (number := Decimal(str(value))).is_finite():
            return number
    except InvalidOperation:
        pass
    raise Failure(f"above and below compare numbers, and {templates.as_text(value)[:100]} is not one")


def _contains(value: Any, part: Any) -> bool:
    if isinstance(value, list):
        return part in value
    return isinstance(value, str | dict) and templates.as_text(part) in value


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": lambda value, other: value == other,
    "not_equals": lambda value, other: value != other,
    "contains": _contains,
    "above": lambda value, other: _number(value) > _number(other),
    "below": lambda value, other: _number(value) < _number(other),
}


def holds(condition: Condition, scope: dict[str, Any]) -> bool:
    tests = {key: templates.render(part, scope) for key, part in condition.model_dump(exclude_unset=True).items()}
    value = tests.pop("value")
    return all(_TESTS[test](value, other) for test, other in tests.items()) if tests else bool(value)
