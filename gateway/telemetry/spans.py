"""One span for each request. It holds names and an outcome, never arguments, results or error texts."""

import asyncio
import logging
import threading
from collections.abc import Awaitable

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway import __version__
from gateway.protocol import names
from gateway.protocol.calls import Call, Handler, Outcome
from gateway.protocol.faults import Fault
from gateway.protocol.headers import REQUEST_ID, id_for_logs, line
from gateway.protocol.jsonrpc import fields_of, peek
from gateway.protocol.verdicts import of_fault, of_outcome

_W3C = TraceContextTextMapPropagator()
_KEYS = ("traceparent", "tracestate")
_UNTRACED = (names.ROUTE, names.LISTEN)
_KNOWN = frozenset({*names.NAMED_BY, *names.LISTS, names.COMPLETE, names.DISCOVER})
_NAME_KEYS = {names.CALL_TOOL: "gen_ai.tool.name", names.GET_PROMPT: "gen_ai.prompt.name"}
_SOUND = ("ok", "input_required", "cancelled")
_LAST_EXPORT = 3  # seconds that a collector may hold up the door's exit


class Tracing:
    def __init__(self) -> None:
        logging.getLogger("opentelemetry.trace").setLevel(logging.ERROR)  # it would log each caller's bad tracestate
        own = Resource.create({"service.name": "fleetdoor", "service.version": __version__})
        self._provider = TracerProvider(resource=own.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("fleetdoor", __version__)

    def guard(self, inner: Handler) -> Handler:
        async def traced(call: Call) -> Outcome:
            method = call.method if call.method in _KNOWN else "request"
            span = self._tracer.start_span(method, _parent(call), SpanKind.SERVER, {"mcp.method.name": method})
            _pass_on(span, call)
            verdict = "error"
            try:
                outcome = await inner(call)
                verdict = of_outcome(outcome)
                return outcome
            except Fault as fault:
                verdict = of_fault(fault)
                raise
            except asyncio.CancelledError:
                verdict = "cancelled"
                raise
            finally:
                _finish(span, call, verdict)

        def handle(call: Call) -> Awaitable[Outcome]:
            return inner(call) if call.method in _UNTRACED else traced(call)

        return handle

    async def close(self) -> None:
        exporting = threading.Thread(target=self._provider.shutdown, daemon=True)
        exporting.start()
        await asyncio.to_thread(exporting.join, _LAST_EXPORT)


def _parent(call: Call) -> Context:
    """`_meta` comes first: it belongs to this very request, while a header may cover a whole batch."""
    if "traceparent" in call.meta:
        return _W3C.extract({key: peek(call.meta[key], str, "") for key in _KEYS if key in call.meta})
    sent = {key: call.headers.get(key.encode()) for key in _KEYS}
    return _W3C.extract({key: value.decode("latin-1") for key, value in sent.items() if value})


def _pass_on(span: Span, call: Call) -> None:
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, set_span_in_context(span))
    call.meta = {key: value for key, value in call.meta.items() if key not in _KEYS} | fields_of(**carrier)
    call.trace = b"".join(line(key.encode(), value.encode()) for key, value in carrier.items())


def _finish(span: Span, call: Call, verdict: str) -> None:
    span.set_attribute("fleetdoor.outcome", verdict)
    if call.route is not None:  # a name that no app has listed is the caller's own text
        span.set_attribute("fleetdoor.app", call.route.app)
        if key := _NAME_KEYS.get(call.method):
            span.set_attribute(key, call.route.name)
            span.update_name(f"{call.method} {call.route.name}")
    if REQUEST_ID in call.headers:
        span.set_attribute("fleetdoor.request_id", id_for_logs(call.headers))
    if verdict not in _SOUND:
        span.set_attribute("error.type", verdict)
        span.set_status(StatusCode.ERROR)
    span.end()
