"""OpenTelemetry traces under the GenAI and OpenInference conventions, gathered from their spans."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..contracts import limits
from .chat import calls_in, prompt_in, reply_in, results_in, said_in
from .spans import Span
from .trace import Trace
from .values import Fields, fields, first, keyword, label, moment, objects, text_of, unpacked

_PREFIXES = ("gen_ai.", "llm.", "openinference.", "traceloop.", "ai.")
_KIND = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "traceloop.span.kind",
    "ai.operationId",
)
_TOOL_KINDS = ("tool", "execute_tool", "ai.toolcall")
_AGENT_KINDS = ("agent", "invoke_agent", "invoke_workflow")
_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args"),
    *("tool_arguments", "ai.toolCall.args", "input.value", "traceloop.entity.input"),
)
_OUTPUT = (
    *("gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response"),
    *("tool_response", "ai.toolCall.result", "output.value", "traceloop.entity.output"),
)
# Spans arrive in any order, so traces stay open until they hold about this much.
_OPEN_BYTES = 48 * limits.MIB
_OVERHEAD_BYTES = 1_000


class _Use(NamedTuple):
    start: float
    end: float
    name: str
    arguments: object
    call_id: str = ""


@dataclass
class _Open:
    where: str
    end: float = 0.0
    size: int = _OVERHEAD_BYTES
    rank: tuple[int, float] = (9, 0.0)
    said: list[tuple[str, str]] = field(default_factory=list)  # each message's user and agent text
    prompt: str = ""
    reply: tuple[float, str] = (0.0, "")  # the latest
    executed: dict[str, _Use] = field(default_factory=dict)
    requested: dict[str, _Use] = field(default_factory=dict)
    answers: dict[str, tuple[object, bool | None]] = field(default_factory=dict)


class Collector:
    """Gathers spans into traces, across records and files."""

    def __init__(self) -> None:
        self._open: dict[str, _Open] = {}
        self._size = 0

    def add(self, span: Span, where: str) -> Iterator[tuple[str, Trace]]:
        if not is_agent_work(span):
            return
        held = self._open.pop(span.trace_id, None)
        self._size -= held.size if held else 0
        held = held or _Open(where)
        held.end = max(held.end, span.end)
        if len(held.executed) <= limits.LINEAGE_ITEMS >= len(held.requested):
            (_add_tool if _kind(span) in _TOOL_KINDS else _add_model)(held, span)
        while self._open and self._size + held.size > _OPEN_BYTES:
            yield self._close(next(iter(self._open)))
        self._open[span.trace_id] = held
        self._size += held.size

    def finish(self) -> Iterator[tuple[str, Trace]]:
        return map(self._close, list(self._open))

    def _close(self, trace_id: str) -> tuple[str, Trace]:
        held = self._open.pop(trace_id)
        self._size -= held.size
        trace = Trace("opentelemetry", task_id=trace_id, completed_at=moment(held.end))
        trace.system(held.prompt)
        for request, reply in held.said:
            trace.user(request)
            trace.assistant(reply)
        # Without tool spans, the model's replies still show the calls.
        running: list[tuple[float, str, str]] = []
        for key, use in sorted((held.executed or held.requested).items(), key=lambda u: u[1].start):
            running = _answer(trace, held, running, use.start)
            trace.call(use.name, use.arguments, key)
            running = [*running[-limits.LIST_ITEMS :], (use.end, key, use.call_id or key)]
        _answer(trace, held, running, float("inf"))
        trace.assistant(held.reply[1])
        return held.where, trace


def _answer(
    trace: Trace, held: _Open, running: list[tuple[float, str, str]], now: float
) -> list[tuple[float, str, str]]:
    """Answer the calls that have ended by now, and return the others."""
    for end, key, answer_id in running:
        if end <= now and answer_id in held.answers:
            trace.result(key, *held.answers[answer_id])
    return [call for call in running if call[0] > now]


def is_agent_work(span: Span) -> bool:
    return any(key.startswith(_PREFIXES) for key in span.attributes)


def _kind(span: Span) -> str:
    return keyword(first(span.attributes, *_KIND)) or ("tool" if _name(span) else "")


def _name(span: Span) -> str:
    return label(first(span.attributes, *_NAME[:2]))


def _add_tool(held: _Open, span: Span) -> None:
    name = label(first(span.attributes, *_NAME)) or span.name.removeprefix("execute_tool ")
    if name == "(merged tools)":  # Google ADK's summary of calls that have spans of their own.
        return
    given = first(span.attributes, *_ARGUMENTS)
    arguments = unpacked(given)
    if isinstance(arguments, dict) and isinstance(arguments.get("kwargs"), dict):
        arguments = arguments["kwargs"]
    key = f"span {span.span_id or len(held.executed)}"
    output = span.error or first(span.attributes, *_OUTPUT)
    if span.error is not None:
        held.answers[key] = (output or span.attributes.get("error.type"), True)
    else:
        held.answers[key] = (output, None)
    held.executed[key] = _Use(span.start, span.end, name, arguments)
    held.size += _OVERHEAD_BYTES + 2 * len(str(given)) + len(str(output))


def _add_model(held: _Open, span: Span) -> None:
    given = span.messages("input")
    is_agent = _kind(span) in _AGENT_KINDS or (span.is_root and _kind(span) == "chain")
    said = [(said_in(m), reply_in(m)) for m in given or _agent_input(span, is_agent)]
    while said and not said[-1][0]:  # What follows the last request is this run's own work.
        said.pop()
    # The request is best seen where it enters the agent. A model call without a system prompt is
    # often a planner's, whose "user" is a template.
    has_system = any(keyword(message.get("role")) in ("system", "developer") for message in given)
    rank = (0 if is_agent else 1 if has_system else 2, span.start)
    if said and rank < held.rank:
        held.size += len(str(said)) - len(str(held.said))
        held.rank, held.said = rank, said
    if not held.prompt:
        instructions = text_of(unpacked(span.attributes.get("gen_ai.system_instructions")))
        held.prompt = instructions or next(filter(None, map(prompt_in, given)), "")
        held.size += len(held.prompt)
    answered = span.messages("output")
    if span.end >= held.reply[0] and (reply := "\n".join(map(reply_in, answered)).strip()):
        held.size += len(reply) - len(held.reply[1])
        held.reply = span.end, reply
    if held.executed:
        return
    for message in answered:
        for index, call in enumerate(calls_in(message)):
            call_id, arguments = label(call.get("id")), first(call, "arguments", "input")
            use = _Use(span.start, span.end, label(call.get("name")), arguments, call_id)
            held.requested[f"{span.span_id} {index} {call_id}"] = use
            held.size += _OVERHEAD_BYTES + len(str(arguments))
    for message in given:
        for call_id, output, is_error in results_in(message):
            if call_id not in held.answers:
                held.answers[call_id] = (output, is_error)
                held.size += _OVERHEAD_BYTES + len(str(output))


def _agent_input(span: Span, is_agent: bool) -> list[Fields]:
    value = unpacked(span.attributes.get("input.value")) if is_agent else None
    named = fields(value)
    request = first(named, "task", "input", "query", "question", "prompt") if named else value
    return objects(named.get("messages")) or [{"role": "user", "content": text_of(request)}]
