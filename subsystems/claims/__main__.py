"""The claims tools."""

import sqlite3
from datetime import date
from decimal import Decimal
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from subsystems.claims.ledger import CLAIM_ID_PATTERN, Claim, Ledger, Status
from subsystems.hosting import READ_ONLY, STAFF_ROLES, CurrentCaller, ShortText, Subsystem, data_directory


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _iso_date(value: object) -> date:
    """pydantic alone would read a number, or a string of digits, as a Unix time."""
    try:
        if isinstance(value, str):
            return date.fromisoformat(value)
    except ValueError:
        pass
    raise ValueError("must be an ISO date, such as 2026-03-14")


Notice = Annotated[
    str, Field(max_length=20_000, description="What happened, in the claimant's words."), AfterValidator(_not_blank)
]
IsoDate = Annotated[date, BeforeValidator(_iso_date)]
ClaimId = Annotated[str, Field(pattern=CLAIM_ID_PATTERN, description="A claim's id, such as CLM-1.")]
# Text, because a JSON number passes through a binary float on its way here.
Amount = Annotated[
    str, Field(pattern=r"^[0-9]{1,12}(\.[0-9]{1,2})?$", description='US dollars as a string, such as "1250.50".')
]


class ClaimPage(BaseModel):
    claims: list[Claim]
    next_before: str | None = Field(description="Pass this as `before` for older claims. Null on the last page.")


def add_tools(app: Subsystem, ledger: Ledger) -> None:
    @app.tool(
        title="Open a claim",
        annotations=ToolAnnotations(
            read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=False
        ),
    )
    def claims_open(
        caller: CurrentCaller,
        notice: Notice,
        policy_number: ShortText | None = None,
        claimant_name: ShortText | None = None,
        date_of_loss: IsoDate | None = None,
    ) -> Claim:
        """Open a claim from a notice of loss. Each call opens a new one."""
        return ledger.open(caller, notice, policy_number, claimant_name, date_of_loss)

    @app.tool(title="List claims", annotations=READ_ONLY)
    def claims_list(
        caller: CurrentCaller,
        status: Status | None = None,
        limit: Annotated[int, Field(ge=1, le=100)] = 50,
        before: Annotated[ClaimId | None, Field(description="The `next_before` of the previous page.")] = None,
    ) -> ClaimPage:
        """List your organisation's claims (your own, if you have none) with their notices, newest first."""
        claims = ledger.newest(caller, limit + 1, status, before)
        page = claims[:limit]
        return ClaimPage(claims=page, next_before=page[-1].claim_id if len(claims) > limit else None)

    @app.tool(title="Get a claim", annotations=READ_ONLY)
    def claims_get(caller: CurrentCaller, claim_id: ClaimId) -> Claim:
        """Get one claim by its id."""
        if claim := ledger.find(caller, claim_id):
            return claim
        raise ToolError(f"there is no claim {claim_id}; claims_list shows the ones you can see")

    @app.tool(
        title="Settle a claim",
        annotations=ToolAnnotations(
            read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False
        ),
    )
    def claims_settle(caller: CurrentCaller, claim_id: ClaimId, amount: Amount) -> Claim:
        """Settle an open claim for an amount. This is final: settling it again is an error."""
        if claim := ledger.settle(caller, claim_id, Decimal(amount)):
            return claim
        raise ToolError(f"{claim_id} is already settled, for {claims_get(caller, claim_id).settled_amount}")


def main() -> None:
    app = Subsystem(
        "claims", instructions="Open, list and settle insurance claims.", restricted={"claims_settle": STAFF_ROLES}
    )
    path = data_directory() / "claims.db"
    try:
        ledger = Ledger(path)
    except sqlite3.Error as error:
        raise SystemExit(f"Cannot use {path}: {error}") from error
    add_tools(app, ledger)
    app.serve()


if __name__ == "__main__":
    main()
