import json
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import anyio
import pytest

from harness_config import EvaluatorConfig
from harness_models import BACKENDS


class FaultyServer(ThreadingHTTPServer):
    """Answers each POST with `script(body)`: JSON, bytes, a stream, or (status, JSON, headers)."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.calls, self.models, self.pages = [], None, {}
        self.script = lambda body: self.says("fine")

    @property
    def bodies(self):
        return [call.body for call in self.calls if call.body]

    @staticmethod
    def says(text, finish="stop", **message):
        """An answer that both a completions and a chat client can read."""
        choice = {"index": 0, "text": text, "message": {"content": text, **message}}
        usage = {"prompt_tokens": 7, "completion_tokens": 3}
        return {"choices": [choice | {"finish_reason": finish}], "usage": usage}

    @staticmethod
    def refuses(status, message="no", headers=None, **details):
        return (
            status,
            {"error": {"message": message, **details}},
            headers or {"Retry-After": "0.01"},
        )

    def backend(self, name="local-completions", config=None, **model_args):
        chat = "chat" in name
        given = {"model": "m", "base_url": self.url}
        given |= {} if chat or "tokenizer" in model_args else {"tokenizer_backend": "none"}
        settings = {"model": name, "apply_chat_template": chat, **(config or {})}
        return BACKENDS[name](EvaluatorConfig(model_args=given | model_args, **settings))

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.calls.append(SimpleNamespace(path=self.path, headers=self.headers, body=None))
        is_listing = self.path.startswith("/v1/models")
        page = self.server.models if is_listing else self.server.pages.get(self.path)
        self._send({"data": page} if isinstance(page, list) else page or self.server.refuses(404))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        self._send(self.server.script(body))

    def _send(self, answer):
        status, content, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        if isinstance(content, Iterator):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.writelines(content)
            return
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def clock(monkeypatch):
    """The waits between retries pass at once. `now` is the time that the most patient call sees."""
    clock, waited = SimpleNamespace(now=0.0), {}

    async def sleep(seconds):
        task = anyio.get_current_task().id
        waited[task] = waited.get(task, 0) + seconds
        clock.now = max(waited.values())

    monkeypatch.setattr(anyio, "sleep", sleep)
    return clock


@pytest.fixture
def server():
    with FaultyServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
