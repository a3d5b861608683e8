"""A Chat Completions proxy that records each exchange with a real server, and can edit requests."""

import contextlib
import json
import threading
import urllib.error
import urllib.request
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk


@dataclass
class Exchange:
    request: dict
    status: int = 0  # 0 if the server could not be reached.
    body: bytes = b""

    @property
    def completion(self):
        """The streamed reply as OpenAI's SDK reads it, or None if it failed or did not finish."""
        lines = self.body.decode(errors="replace").split("\n")
        data = [line[5:].strip() for line in lines if line.startswith("data:")]
        chunks = [json.loads(text) for text in data if text != "[DONE]"]
        if self.status != 200 or not chunks or any("error" in chunk for chunk in chunks):
            return None
        state = ChatCompletionStreamState()
        for chunk in chunks:
            state.handle_chunk(ChatCompletionChunk.construct(**chunk))
        completion = state.current_completion_snapshot
        return completion if completion.choices and completion.choices[0].finish_reason else None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        relay = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        exchange = Exchange(relay.edit(request))
        relay.exchanges.append(exchange)
        try:
            response = relay.forward(exchange.request)
        except OSError as error:
            exchange.body = str(error).encode()
            self.send_error(502, explain=str(error))
            return
        with response:
            exchange.status = response.status
            self.send_response(response.status)
            self.send_header("Content-Type", response.headers.get("Content-Type", "text/plain"))
            self.end_headers()
            with contextlib.suppress(BrokenPipeError):  # A client may leave at "[DONE]".
                while piece := response.read1():
                    exchange.body += piece
                    self.wfile.write(piece)

    def log_message(self, *_):
        pass


class ModelRelay(ThreadingHTTPServer):
    """Sends `self.edit(request)` to the server, with the API key, and streams its reply back."""

    def __init__(self, upstream, api_key=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.edit = lambda request: request
        self.exchanges = []
        self._url = f"{upstream.rstrip('/')}/chat/completions"
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def forward(self, request):
        message = urllib.request.Request(self._url, json.dumps(request).encode(), self._headers)
        try:
            return urllib.request.urlopen(message, timeout=1800)
        except urllib.error.HTTPError as refusal:
            return refusal

    def take(self):
        """The exchanges since the last call."""
        taken, self.exchanges = self.exchanges, []
        return taken

    def close(self):
        self.shutdown()
        self.server_close()
