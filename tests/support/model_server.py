"""A model server on loopback whose replies a test scripts."""

import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .grouping import answer_each

DROP = object()  # Close the connection without a reply.


@dataclass(frozen=True)
class Fault:
    """An error reply. With `body` (JSON, or bytes as they are), any reply at all."""

    status: int
    message: str = ""
    headers: dict = field(default_factory=dict)
    code: str | None = None
    body: object = None


@dataclass(frozen=True)
class Truncated:
    """A completion that ran into its token limit."""

    text: str


@dataclass(frozen=True)
class Call:
    purpose: str
    system: str
    user: str
    body: dict
    path: str
    headers: dict
    item: str = ""  # the episode or cluster that `respond` is asked about


class ModelServer:
    """Serves OpenAI's chat completions and Anthropic's messages.

    `url` ends in /v1 and suits `--base-url` for both providers. `respond(call)` runs in the
    connection's thread, and returns a dict (sent as JSON text), a str, Truncated, a Fault or
    DROP. If it raises, the caller gets a 500 and leaving the `with` block raises that error.
    `models` is what GET /v1/models lists (names or whole entries), or a Fault. `props` is
    llama.cpp's GET /props.
    """

    def __init__(self, respond):
        self.respond = respond
        self.whole = False  # whether `respond` answers a group at once, and not item by item
        self.models = ["stand-in"]
        self.props = None
        self.requests = []
        self.headers_seen = []  # of every request, lookups included
        self.peak_in_flight = 0
        self._in_flight = 0
        self._errors = []
        self._lock = threading.Lock()

    def __enter__(self):
        self._listener = _Listener(self)
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}/v1"
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, error, traceback):
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._listener.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._errors:
            raise self._errors[0]

    def _answer(self, call):
        with self._lock:
            self.requests.append(call)
            self._in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self._in_flight)
        try:
            return self.respond(call) if self.whole else answer_each(self.respond, call)
        except Exception as error:
            self._errors.append(error)
            return Fault(500, "The test's respond() raised.")
        finally:
            with self._lock:
                self._in_flight -= 1


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, model):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.connections = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):  # Tests kill workers in mid-call.
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def parse_request(self):
        if parsed := super().parse_request():
            self.server.model.headers_seen.append(dict(self.headers))
        return parsed

    def do_GET(self):
        models, props = self.server.model.models, self.server.model.props
        if self.path == "/props" and props:
            self._send(200, props)
        elif _route(self.path) != "/v1/models":
            self._fail(Fault(404, "Not found."))
        elif isinstance(models, Fault):
            self._fail(models)
        else:
            self._send(200, {"data": [m if isinstance(m, dict) else {"id": m} for m in models]})

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionResetError
        envelope = _ENVELOPES.get(_route(self.path))
        if not envelope:
            self._fail(Fault(404, "Not found."))
            return
        call = _read_call(json.loads(content), self.path, self.headers)
        reply = self.server.model._answer(call)
        if reply is DROP:
            self.close_connection = True
        elif isinstance(reply, Fault):
            self._fail(reply)
        else:
            cut = isinstance(reply, Truncated)
            text = reply.text if cut else reply if isinstance(reply, str) else json.dumps(reply)
            read, written = len(call.system + call.user) // 4 + 1, len(text) // 4 + 1
            self._send(200, envelope(text, cut, read, written))

    def _fail(self, fault):
        error = {"error": {"message": fault.message, "code": fault.code}}
        self._send(fault.status, error if fault.body is None else fault.body, fault.headers)

    def _send(self, status, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)


def _route(path):
    """Azure's paths are served too."""
    return re.sub(r"^/openai(/deployments/\w+(?=/chat))?|^/v1", "/v1", path.partition("?")[0])


def _read_call(body, path, headers):
    def said_by(role):
        return "".join(_text(m["content"]) for m in body["messages"] if m["role"] == role)

    openai_name = body.get("response_format", {}).get("json_schema", {}).get("name")
    anthropic_schema = body.get("output_config", {}).get("format", {}).get("schema", {})
    return Call(
        purpose=openai_name or anthropic_schema.get("title", ""),
        system=_text(body.get("system", "")) + said_by("system"),
        user=said_by("user"),
        body=body,
        path=path,
        headers={name.lower(): value for name, value in headers.items()},
    )


def _text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _chat_completion(text, cut, read, written):
    message = {"role": "assistant", "content": text}
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": "length" if cut else "stop"}],
        "usage": {"prompt_tokens": read, "completion_tokens": written},
    }


def _message(text, cut, read, written):
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": text}],
        "stop_reason": "max_tokens" if cut else "end_turn",
        "usage": {"input_tokens": read, "output_tokens": written},
    }


_ENVELOPES = {"/v1/chat/completions": _chat_completion, "/v1/messages": _message}
