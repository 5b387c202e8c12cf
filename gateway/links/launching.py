"""What the door gives an app that it starts, and what a caller hears while that app is not up."""

import sys
from pathlib import Path
from typing import TypeVar

from gateway.links.hop import Hop
from gateway.links.parent import ParentsKeeper
from gateway.protocol.events import DOOR, Category, event
from gateway.protocol.faults import Outage, Reason
from gateway.runtime.log import log
from gateway.supervisor.children import Launch
from gateway.supervisor.keeper import Keeper, Start, State

T = TypeVar("T")

VIA_VARIABLE = "FLEETDOOR_VIA"


def launch_of(hop: Hop, socket: str = "") -> Launch:
    app = hop.app
    env = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in app.env.items()}
    env[VIA_VARIABLE] = ",".join((*hop.door.ancestors, hop.door.id))
    if app.command:
        return Launch((app.command, *app.args), env, Path(app.cwd))
    data = hop.config.state_dir / "apps" / hop.name.replace(".", "%2E")
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    env = {"FLEETDOOR_DATA": str(data)} | env | hop.door.variables(hop.name) | {"FLEETDOOR_SOCKET": socket}
    if app.wire == "zap":
        env["ZIP_ADDR"] = socket
    command, *arguments = (argument.replace("{socket}", socket) for argument in app.run)
    # The door is often installed in a virtual environment that is not on PATH, and its own apps with it.
    return Launch((sys.executable if command == "python" else command, *arguments), env, Path(app.cwd))


def keeper_of(hop: Hop, start: Start[T], *, shared: bool = True) -> Keeper[T]:
    """A process that is not the app's shared one serves one caller, and is not restarted."""
    if hop.door.parent is not None:
        return ParentsKeeper(hop.name, hop.door.parent)

    def changed(state: State, detail: str) -> None:
        if state is not State.STARTING:
            action = "app_start" if state is State.UP else "app_stop"
            outcome = "error" if state is State.DOWN else "ok"
            hop.door.recorder.note(event(DOOR, Category.SYSTEM_EVENT, action, hop.name, outcome))
        if not shared:
            return
        if hop.door.state_changed is not None:
            hop.door.state_changed(hop.name)
        if state is State.DOWN:
            log.warning("app down", app=hop.name, error=hop.redact(detail))
        else:
            log.info(f"app {'stopped' if state is State.IDLE else state}", app=hop.name)
        if state is State.DOWN or (state is State.UP and keeper.was_missed):
            hop.rested = False
        if state in (State.UP, State.DOWN) and not hop.rested:
            hop.announce()

    times = {"start_wait": hop.app.start_wait, "start_timeout": hop.app.start_timeout}
    keeper: Keeper[T] = Keeper(hop.door.nursery, start, changed, restart=shared, **times)
    return keeper


async def awake(keeper: Keeper[T]) -> T:
    contact = await keeper.wake()
    if contact is None:
        reason = Reason.STARTING if keeper.state is State.STARTING else Reason.EXITED
        raise Outage(reason, keeper.detail or "was stopped")
    return contact
