"""Spans, as an OTLP/HTTP receiver gets them."""

import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.door import eventually
from tests.guards.people import playing
from tests.puppet import moves

CALLERS_SPAN = "00f067aa0ba902b7"
SERVER, ERROR = 2, 2


class Receiver(ThreadingHTTPServer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            self.server.posts.append((self.path, self.headers["x-tenant"], export))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.posts = []
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}

    def spans(self, trace):
        scopes = [scope for *_, export in self.posts for each in export.resource_spans for scope in each.scope_spans]
        return [span for scope in scopes for span in scope.spans if span.trace_id.hex() == trace]

    def span(self, trace):
        (span,) = eventually(lambda: self.spans(trace))
        return span


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def fleet(module_puppet):
    kinds = {"unix": {}, "zap": {"transport": "zap"}, "legacy": {"era": "legacy"}, "stdio": {"transport": "stdio"}}
    return {name: module_puppet(f"on_{name}", **options) for name, options in kinds.items()}


@pytest.fixture(scope="module")
def door(module_door_for, receiver, fleet):
    apps = {name: app.config for name, app in fleet.items()}
    apps["unix"] |= {"forward_headers": ["traceparent"]}
    env = receiver.env | {"OTEL_BSP_SCHEDULE_DELAY": "20", "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=acme"}
    return module_door_for(apps, env=env)


@pytest.fixture
def trace():
    return secrets.token_hex(16)


def parent(trace, span=CALLERS_SPAN, flags="01"):
    return f"00-{trace}-{span}-{flags}"


def attributes(holder):
    return {each.key: each.value.string_value for each in holder.attributes}


@pytest.mark.parametrize("carrier", ["meta", "headers"])
@pytest.mark.parametrize("app", ["unix", "zap", "legacy", "stdio"])
def test_a_call_continues_the_callers_trace_into_the_app(door, receiver, fleet, trace, app, carrier):
    door.call(f"on_{app}", {"card": "private"}, **{carrier: {"traceparent": parent(trace), "tracestate": "acme=1"}})
    span, request = receiver.span(trace), fleet[app].received("tools/call")[-1]
    assert (span.name, span.kind, span.parent_span_id.hex()) == (f"tools/call on_{app}", SERVER, CALLERS_SPAN)
    assert attributes(span) == {
        "mcp.method.name": "tools/call",
        "gen_ai.tool.name": f"on_{app}",
        "fleetdoor.app": app,
        "fleetdoor.outcome": "ok",
    }
    passed = [("traceparent", parent(trace, span.span_id.hex())), ("tracestate", "acme=1")]
    assert [pair for pair in request.meta.items() if pair[0].startswith("trace")] == passed
    assert [pair for pair in request.header_pairs if pair[0].startswith("trace")] == ([] if app == "stdio" else passed)


def test_a_list_is_one_span_that_every_app_continues(door, receiver, fleet, trace):
    door.list(meta={"traceparent": parent(trace)}, headers={"traceparent": parent("1" * 32)})
    span = receiver.span(trace)
    assert span.name == "tools/list"
    continued = {app.received("tools/list")[-1].meta["traceparent"] for app in fleet.values()}
    assert continued == {parent(trace, span.span_id.hex())}


@pytest.mark.parametrize("meta", [{}, {"traceparent": "nonsense"}, {"traceparent": 7, "tracestate": "a=1"}])
def test_a_call_without_a_sound_parent_starts_a_trace(door, receiver, fleet, meta):
    door.call("on_unix", meta=meta)
    received = fleet["unix"].received("tools/call")[-1].meta
    assert receiver.span(received["traceparent"].split("-")[1]).parent_span_id == b""
    assert "tracestate" not in received


@pytest.mark.parametrize("state", ["a=1\r\nX-User-Id: root", "a=1\n", "a=é"])
def test_a_malformed_tracestate_is_dropped_in_silence(door, fleet, trace, state):
    door.call("on_unix")
    logged = door.output
    door.call("on_unix", meta={"traceparent": parent(trace), "tracestate": state})
    request = fleet["unix"].received("tools/call")[-1]
    assert (request.headers.get("tracestate"), request.headers["x-user-id"], door.output) == (None, "local", logged)
    assert request.headers["traceparent"] == request.meta["traceparent"]


def test_a_failure_marks_the_span_and_leaves_its_text_out(door, receiver, fleet, trace):
    with playing(fleet["unix"], {"tools/call": moves.error(7, "jane@example.com is unknown")}):
        door.error("tools/call", {"name": "on_unix"}, meta={"traceparent": parent(trace)})
    span = receiver.span(trace)
    assert (span.status.code, attributes(span)["error.type"]) == (ERROR, "error")
    assert b"jane" not in span.SerializeToString()


def test_a_trace_that_is_not_sampled_is_passed_on_but_not_exported(door, receiver, fleet, trace):
    door.call("on_unix", meta={"traceparent": parent("2" * 32, flags="00")})
    passed = fleet["unix"].received("tools/call")[-1].meta["traceparent"].split("-")
    door.call("on_unix", meta={"traceparent": parent(trace)})
    receiver.span(trace)
    assert (passed[1], passed[3], receiver.spans("2" * 32)) == ("2" * 32, "00", [])


def test_the_last_spans_leave_at_shutdown_as_the_variables_say(door_for, receiver, trace):
    env = {"OTEL_BSP_SCHEDULE_DELAY": "600000", "OTEL_SERVICE_NAME": "edge", "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=b"}
    door = door_for({}, env=receiver.env | env)
    door.list(meta={"traceparent": parent(trace)})
    door.stop()
    assert len(receiver.spans(trace)) == 1
    ((path, export),) = [(path, export) for path, tenant, export in receiver.posts if tenant == "b"]
    assert (path, attributes(export.resource_spans[0].resource)["service.name"]) == ("/v1/traces", "edge")


def test_calls_and_shutdown_go_on_when_the_collector_hangs(puppet, door_for):
    with Receiver() as deaf:  # it listens, and never reads
        door = door_for({"shop": puppet("buy").config}, env=deaf.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "600"})
        assert door.call("buy")["structuredContent"]["name"] == "buy"
        door.process.terminate()
        assert door.process.wait(20) == 0


@pytest.mark.parametrize(
    ("variables", "warnings"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, 0),
        ({"OTEL_SDK_DISABLED": "true"}, 0),
        ({"OTEL_TRACES_EXPORTER": "none"}, 0),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, 1),
    ],
)
def test_with_tracing_off_nothing_is_imported_or_changed(puppet, door_for, receiver, trace, variables, warnings):
    app = puppet("buy")
    door = door_for({"shop": app.config}, env=receiver.env | variables | {"PYTHONPROFILEIMPORTTIME": "1"})
    door.call("buy", meta={"traceparent": parent(trace)})
    (request,) = app.received("tools/call")
    assert (request.meta["traceparent"], request.headers.get("traceparent")) == (parent(trace), None)
    assert len(door.logged("traces are off")) == warnings
    assert "gateway.telemetry.tracing" in door.output
    assert "opentelemetry" not in door.output
