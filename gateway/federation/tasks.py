"""Task ids. The one that a caller gets names the app and its own id, and opens for that caller alone."""

from msgspec import Raw

from gateway.protocol.calls import Call, Fields, Notify, Route
from gateway.protocol.faults import Code, Unknown
from gateway.protocol.jsonrpc import members, peek, raw
from gateway.protocol.names import RELATED_TASK_KEY
from gateway.protocol.seal import Seal

TASK_TYPE = Raw(b'"task"')


class TaskIds:
    def __init__(self, seal: Seal, node: str) -> None:
        self._node = node
        self._seal = seal

    def route(self, call: Call, task_id: str) -> Route:
        """Its `name` is the tool that made the task, so that what forbids the tool forbids its tasks."""
        opened = self._seal.open(task_id, tuple[str, str, str, str, str], _holder(call))
        if opened is None or not call.scope.allows(Route(opened[0], opened[1], opened[2], True)):
            raise Unknown(Code.INVALID_PARAMS, "Unknown task")
        return Route(opened[0], opened[1], opened[3], tool=opened[2], node=opened[4])

    def sealed(self, call: Call, route: Route, fields: Fields) -> Fields:
        """`fields`, with each place that can hold a task's id rewritten."""
        fields = dict(fields)
        if own_id := peek(fields.get("taskId"), str, ""):
            made_by = route.app, route.name, route.tool or route.own_name
            fields["taskId"] = raw(self._seal.close((*made_by, own_id, route.node or self._node), _holder(call)))
        if task := members(fields.get("task")):
            task.pop("task", None)
            fields["task"] = raw(self.sealed(call, route, task))
        if questions := peek(fields.get("inputRequests"), dict[str, Fields], None):
            for question in questions.values():
                if params := members(question.get("params")):
                    question["params"] = raw(self._with_related_task(call, route, params))
            fields["inputRequests"] = raw(questions)
        return self._with_related_task(call, route, fields)

    def _with_related_task(self, call: Call, route: Route, fields: Fields) -> Fields:
        meta = members(fields.get("_meta"))
        if RELATED_TASK_KEY not in meta:
            return fields
        related = self.sealed(call, route, members(meta[RELATED_TASK_KEY]))
        return fields | {"_meta": raw(meta | {RELATED_TASK_KEY: related})}

    def sealing(self, call: Call, route: Route, notify: Notify) -> Notify:
        return lambda method, params: notify(method, self.sealed(call, route, params))


def _holder(call: Call) -> tuple[str, str, str]:
    return "task", call.caller.id, call.caller.org
