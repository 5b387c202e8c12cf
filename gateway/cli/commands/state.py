"""Commands on the state directory. They work whether or not the door is running."""

from typing import Annotated

import typer

from gateway.cli.commands import AsJson, ConfigOption

commands = typer.Typer()
keys = typer.Typer(no_args_is_help=True, help="Make, list and revoke keys.")
audit = typer.Typer(help="Query the audit log, newest first.", invoke_without_command=True)
commands.add_typer(keys, name="keys")
commands.add_typer(audit, name="audit")


@commands.command()
def migrate(config: ConfigOption = None) -> None:
    """Move this machine's keys and audit log from SQLite into the cluster's PostgreSQL."""
    from gateway.cli import keeping

    keeping.migrate(config)


@keys.command("create")
def create_key(
    name: str,
    role: Annotated[str, typer.Option(help="admin, service, operator, developer, viewer, gate, or one of your own.")],
    org: Annotated[str, typer.Option(help="The caller's organisation.")] = "",
    expires: Annotated[str | None, typer.Option(metavar="WHEN", help="An ISO-8601 time, or such as 30d.")] = None,
    config: ConfigOption = None,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    from gateway.cli import keeping

    keeping.create_key(config, name, role, org, expires)


@keys.command("list")
def list_keys(as_json: AsJson = False, config: ConfigOption = None) -> None:
    """List the keys, revoked and expired ones too."""
    from gateway.cli import keeping

    keeping.list_keys(config, as_json=as_json)


@keys.command("revoke")
def revoke_key(name: str, config: ConfigOption = None) -> None:
    """Revoke a key. A running door ends its requests and streams within 2 seconds."""
    from gateway.cli import keeping

    keeping.revoke_key(config, name)


@audit.callback()
def search_audit(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50,
    category: str | None = None,
    actor: str | None = None,
    since: Annotated[str | None, typer.Option(help="An ISO-8601 time, or such as 15m, 12h, 30d.")] = None,
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    context.obj = config
    if context.invoked_subcommand is None:
        from gateway.cli import keeping

        keeping.search_audit(config, limit, category, actor, since, as_json=as_json)


@audit.command("verify")
def verify_audit(context: typer.Context, config: ConfigOption = None) -> None:
    """Check the chain. Exit 0 if it is whole, 1 if an event was changed or removed."""
    from gateway.cli import keeping

    raise typer.Exit(keeping.verify_audit(config or context.obj))
