"""A scripted model provider on a local port, in every API that ctxpager pages, streamed or not.

    with upstream() as server:
        server.script(Reply(calls=[Call("read", {"path": "a.py"})]), "Done.")
        client = OpenAI(base_url=server.base_url, api_key="test")  # Anthropic(base_url=server.url, ...)
        ...
        server.requests[-1].body

A step of the script is a text, a `Reply`, a `Raw`, an `Overflow`, or a function from the `Request` to one of these.
When the script has run out, `server.default` answers. Like a provider, the server refuses a call without its result
(A1, C1, R2), more than four cache markers (K2) and thinking whose prefix was edited (A10).
"""

import json
import re
import select
import threading
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import zstandard

from support import keyed, keyed_replies, refusals, replies
from support.replies import Call, Reply

__all__ = ["Call", "Overflow", "Raw", "Reply", "Request", "upstream"]

CHATGPT = "/backend-api/codex"  # where a ChatGPT login's requests go, in place of /v1
_FRAMES = "application/vnd.amazon.eventstream"
ENDPOINTS = {
    "/v1/chat/completions": "openai",
    "/v1/responses": "responses",
    f"{CHATGPT}/responses": "responses",
    "/v1/messages": "anthropic",
    **dict.fromkeys(("/invoke", "/invoke-with-response-stream", ":rawPredict", ":streamRawPredict"), "anthropic"),
    **dict.fromkeys((":generateContent", ":streamGenerateContent"), "gemini"),
    **dict.fromkeys(("/converse", "/converse-stream"), "bedrock"),
    "/api/chat": "ollama",
}


@dataclass
class Request:
    method: str
    path: str  # with its query
    headers: dict  # names in lower case
    content: bytes
    body: dict | None
    usage: tuple | None = None  # what the server's meter made of it

    @property
    def format(self):
        path = self.path.partition("?")[0]
        found = next((name for end, name in ENDPOINTS.items() if path.endswith(end)), None)
        return found if self.method == "POST" and isinstance(self.body, dict) else None

    @property
    def messages(self):
        messages = self.body.get({"responses": "input", "gemini": "contents"}.get(self.format, "messages"))
        return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages

    @property
    def text(self):
        return json.dumps(self.messages, ensure_ascii=False)

    @property
    def tool_names(self):
        tools = self.body.get("toolConfig", {}).get("tools") or self.body.get("tools") or []
        tools = [each for tool in tools for each in tool.get("functionDeclarations", [tool])]
        return [(tool.get("function") or tool.get("toolSpec") or tool).get("name") for tool in tools]

    @property
    def streams(self):
        return self.body.get("stream", self.format == "ollama" or bool(re.search(r":stream|-stream$", self.path)))


@dataclass
class Raw:
    """Exactly this response."""

    status: int
    body: dict | bytes
    headers: dict = field(default_factory=dict)


@dataclass
class Overflow:
    """The provider's way to say that the prompt is too long (T10)."""

    tokens: int
    limit: int

    def error(self, format):
        if format in keyed.FORMATS:
            gemini = (
                f"The input token count ({self.tokens}) exceeds the maximum number of tokens allowed ({self.limit})."
            )
            others = {
                "bedrock": "Input is too long for requested model.",
                "ollama": "the input length exceeds the context length",
            }
            return _error(format, others.get(format, gemini))
        if format == "anthropic":
            return _error(format, f"prompt is too long: {self.tokens} tokens > {self.limit} maximum")
        text = f"This model's maximum context length is {self.limit} tokens. You sent {self.tokens} tokens."
        if format == "responses":
            text = "Your input exceeds the context window of this model."
        return _error(format, text, "context_length_exceeded")


def _error(format, message, code=None):
    if format in keyed.FORMATS:
        gemini = {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}
        return {"bedrock": {"message": message}, "ollama": {"error": message}}.get(format, gemini)
    error = {"type": "invalid_request_error", "message": message}
    if format == "anthropic":
        return {"type": "error", "error": error}
    return {"error": {**error, "param": None, "code": code}}


def _workspaces(request):
    """Under a ChatGPT login, Codex first looks for its workspace, which must name an HTTPS origin."""
    routing = {
        "workspace_backend_origin": f"https://{request.headers['host']}",
        "account_routing_override": "NO_CONSTRAINT",
    }
    return {"accounts": [{"id": request.headers.get("chatgpt-account-id"), **routing}]}


class Upstream(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.base_url = f"{self.url}/v1"
        self.requests = []  # model requests
        self.others = []  # every other request
        self.refusals = []
        self.default = "Hello from the scripted model."
        self.checks = True  # whether it refuses what a provider would
        self.numbers_calls = False  # whether Gemini's and Ollama's have ids
        self.loaded = []  # the models that it lists as Ollama does
        self.meter = None  # see usage.py
        self.abandoned = threading.Event()  # set when a client hangs up on a reply that waits at its gate
        self._steps = deque()
        self._lock = threading.Lock()

    def script(self, *steps):
        self._steps.extend(steps)

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            if self.checks and (objection := refusals.objection(request)):
                self.refusals.append(objection)
                return Raw(400, _error(request.format, objection))
            step = self._steps.popleft() if self._steps else self.default
            request.usage = self.meter and self.meter(request)
        step = step(request) if callable(step) else step
        step = Reply(step) if isinstance(step, str) else step
        if (usage := request.usage) and isinstance(step, Reply) and step.prompt_tokens is None:
            written = {usage.ttl: usage.written}
            return replace(step, prompt_tokens=usage.prompt, cached_tokens=usage.read, written_tokens=written)
        return step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def serve(self):
        request = self.read()
        if request.format is None:
            self.server.others.append(request)
            if "upgrade" in request.headers:  # an agent that tries a WebSocket then uses HTTP at once
                return self.send(Raw(426, b""))
            if request.path == "/api/ps":
                return self.send(Raw(200, {"models": self.server.loaded}))
            if request.path.endswith("/wham/accounts/check"):
                return self.send(Raw(200, _workspaces(request)))
            return self.send(Raw(200, {"object": "list", "data": [], "input_tokens": len(request.content) // 4}))
        step, streamed = self.server.answer(request), request.streams
        if isinstance(step, Raw):
            return self.send(step)
        model = request.body.get("model", "model")
        if isinstance(step, Overflow):
            error = step.error(request.format)
            if streamed and request.format == "responses":
                reply = Reply()
                events = replies.responses_events(replies.responses_body(reply, model, 0), error["error"])
                return self.stream(events, reply)
            return self.send(Raw(400, error))
        prompt = len(request.content) // 4 if step.prompt_tokens is None else step.prompt_tokens
        if request.format in keyed.FORMATS:
            return self.keyed_reply(request, step, model, prompt)
        if request.format == "openai":
            body = replies.chat_body(step, model, prompt)
            events = replies.chat_events(body, (request.body.get("stream_options") or {}).get("include_usage"))
        elif request.format == "anthropic":
            body = replies.anthropic_body(step, model, prompt, refusals.signature(request.body, request.messages))
            events = replies.anthropic_events(body)
        else:
            body = replies.responses_body(step, model, prompt)
            events = replies.responses_events(body)
        if request.path.endswith("-stream"):
            return self.write_pieces([keyed_replies.chunk_frame(data) for _, data in events], step, _FRAMES)
        if streamed:
            return self.stream(events, step)
        return self.send(Raw(200, body)) if step.gate is None or self.wait(step.gate) else None

    def keyed_reply(self, request, step, model, prompt):
        if request.format == "gemini":
            body, chunks = keyed_replies.gemini(step, prompt, self.server.numbers_calls)
            kind, pieces = "text/event-stream", [f"data: {json.dumps(chunk)}\r\n\r\n".encode() for chunk in chunks]
            if "alt=sse" not in request.path:
                kind, pieces = "application/json", [piece.encode() for piece in replies.halves(json.dumps(chunks))]
        elif request.format == "ollama":
            body, lines = keyed_replies.ollama(step, model, prompt, self.server.numbers_calls)
            kind, pieces = "application/x-ndjson", [f"{json.dumps(line)}\n".encode() for line in lines]
        else:
            body, events = keyed_replies.bedrock(step, prompt)
            kind, pieces = _FRAMES, [keyed_replies.frame(*event) for event in events]
        return self.write_pieces(pieces, step, kind) if request.streams else self.send(Raw(200, body))

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def read(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers.get("transfer-encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                content += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        if self.headers.get("content-encoding") == "zstd":
            with suppress(zstandard.ZstdError):
                content = zstandard.ZstdDecompressor().decompressobj().decompress(content)
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            body = None
        return Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, content, body)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in {"x-request-id": f"req_{len(self.server.requests)}", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, raw):
        content = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
        self.begin(raw.status, {"content-type": "application/json", "content-length": len(content), **raw.headers})
        if self.command != "HEAD":
            self.wfile.write(content)

    def stream(self, events, reply):
        def encoded(name, data):
            line = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
            return (f"event: {name}\n{line}" if name else line).encode()

        self.write_pieces((encoded(*event) for event in events), reply, "text/event-stream")

    def write_pieces(self, pieces, reply, content_type):
        self.begin(200, {"content-type": content_type, "transfer-encoding": "chunked"})
        for count, piece in enumerate(pieces):
            if count == reply.after and not (reply.gate and self.wait(reply.gate)):
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def wait(self, gate):
        """False if the client left before the gate opened."""
        while not gate.is_set():
            if select.select([self.connection], [], [], 0.01)[0]:
                self.server.abandoned.set()
                self.close_connection = True
                return False
        return True


@contextmanager
def upstream():
    with Upstream() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
