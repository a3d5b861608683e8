"""What receives the services' telemetry: a real Prometheus, and a test double for a collector."""

import contextlib
import json
import socket
import subprocess
import threading
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from tests.support.stack import wait_until


@contextlib.contextmanager
def reserved_address():
    """Nothing listens there, and only a server that names the port can take it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def get(address, path):
    """The status and the text."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(f"http://{address}{path}", timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


@contextlib.contextmanager
def prometheus(folder, targets):
    """Scrapes each job's address, and gives a function from PromQL to {label values: number}."""
    jobs = [{"job_name": job, "static_configs": [{"targets": [at]}]} for job, at in targets.items()]
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))

    def is_ready():
        assert process.poll() is None, (folder / "prometheus.log").read_text()
        with contextlib.suppress(OSError):
            return get(address, "/-/ready")[0] == 200

    def query(expression):
        status, text = get(address, f"/api/v1/query?query={urllib.parse.quote(expression)}")
        assert status == 200, text
        return {
            " ".join(value for _, value in sorted(row["metric"].items())): float(row["value"][1])
            for row in json.loads(text)["data"]["result"]
        }

    with reserved_address() as address, (folder / "prometheus.log").open("w") as log:
        command = ["prometheus", f"--web.listen-address={address}"]
        with subprocess.Popen(command, cwd=folder, stderr=log) as process:
            try:
                wait_until(is_ready)
                yield query
            finally:
                process.kill()


def _plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(item) for item in value.array_value.values]
    return getattr(value, kind)


def _attributes(holder):
    found = {item.key: _plain(item.value) for item in holder.attributes}
    assert len(found) == len(holder.attributes), "a key is repeated"
    return found


@dataclass
class Span:
    name: str
    kind: str
    trace_id: str
    id: str
    parent_id: str
    failed: bool
    start: int
    end: int
    attributes: dict
    resource: dict


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        self.server.asked.append((self.path, self.headers))
        self.server.answering.wait()
        if status == 200:
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()


class Collector(ThreadingHTTPServer):
    """Takes OTLP over HTTP, and decodes it with OpenTelemetry's own package."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1/traces"
        self.asked, self.bodies = [], []
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A service may hang up at any time."""

    @property
    def spans(self):
        """In the order that they started."""
        spans = [
            Span(
                span.name,
                trace_pb2.Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                _attributes(span),
                _attributes(group.resource),
            )
            for body in self.bodies
            for group in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        return sorted(spans, key=lambda span: span.start)
