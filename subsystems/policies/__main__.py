"""The policies tools. Every caller sees the same sample data."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import Annotated, Literal

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from subsystems.hosting import READ_ONLY, CurrentCaller, ShortText, Subsystem

Kind = Literal["auto", "home", "renters"]
Status = Literal["active", "lapsed", "cancelled"]
Dollars = Annotated[str, Field(description="US dollars as an exact decimal.")]


class Policy(BaseModel):
    policy_number: str
    kind: Kind
    status: Status
    holder_name: str
    holder_email: str
    holder_phone: str
    covers: str
    coverage_limit: Dollars
    deductible: Dollars
    annual_premium: Dollars
    made_up: bool = Field(default=True, description="This is sample data: neither the policy nor its holder is real.")

    def mentions(self, text: str) -> bool:
        fields = (self.policy_number, self.holder_name, self.holder_email, self.holder_phone, self.covers)
        return any(text.casefold() in field.casefold() for field in fields)


class Policies(BaseModel):
    policies: list[Policy]


def add_tools(app: Subsystem, policies: Sequence[Policy]) -> None:
    by_number = {policy.policy_number: policy for policy in policies}

    @app.tool(title="Search policies", annotations=READ_ONLY)
    async def policies_search(
        caller: CurrentCaller,
        query: Annotated[ShortText, Field(description="Part of a number, name, email, phone or insured item.")] = "",
        kind: Kind | None = None,
        status: Status | None = None,
    ) -> Policies:
        """Find insurance policies (made-up sample data). With no arguments, list them all."""
        return Policies(
            policies=[
                policy
                for policy in policies
                if policy.mentions(query) and kind in (None, policy.kind) and status in (None, policy.status)
            ]
        )

    @app.tool(title="Get a policy", annotations=READ_ONLY)
    async def policies_get(
        caller: CurrentCaller, policy_number: Annotated[ShortText, Field(description="Such as POL-1001.")]
    ) -> Policy:
        """Get one insurance policy (made-up sample data) by its number."""
        if policy := by_number.get(policy_number):
            return policy
        raise ToolError(f"there is no policy {policy_number!r}; policies_search lists them")


def main() -> None:
    app = Subsystem("policies", instructions="Look up insurance policies. All of the data is made up.")
    sample = tomllib.loads(files("subsystems.policies").joinpath("sample.toml").read_text(encoding="utf-8"))
    add_tools(app, Policies.model_validate(sample).policies)
    app.serve()


if __name__ == "__main__":
    main()
