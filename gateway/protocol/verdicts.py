"""How a call ended, in the one word that the audit log and the metrics use."""

from gateway.protocol.calls import INPUT_REQUIRED, TRUE, Outcome
from gateway.protocol.faults import AppError, Code, Fault, Outage, Refusal, Unknown


def of_outcome(outcome: Outcome) -> str:
    if outcome.outage is not None:
        return of_fault(outcome.outage)
    if outcome.fields.get("isError") == TRUE:
        return "tool_error"
    return "input_required" if outcome.fields.get("resultType") == INPUT_REQUIRED else "ok"


def of_fault(fault: Fault) -> str:
    if isinstance(fault, Outage):
        return "interrupted" if fault.delivered else "unavailable"
    if isinstance(fault, Refusal):
        return "denied"
    if isinstance(fault, Unknown) or (fault.kind is Code.NO_METHOD and not isinstance(fault, AppError)):
        return "unknown"
    return "rate_limited" if fault.kind is Code.RATE_LIMITED else "error"
