import os

# The tests start programs while gRPC has threads, and no child uses gRPC before it execs.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

import pytest

import deft
from tests.python.installed.support import point_at
from tests.support.fixtures import ada, gate  # noqa: F401
from tests.support.proxy import TamperingProxy
from tests.support.scripted_model import ScriptedModel, serving
from tests.support.stack import Stack


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    monkeypatch.delenv("DEFT_DIR", raising=False)
    monkeypatch.delenv("DEFT_TOKEN", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture
def model():
    """A scripted test double."""
    with serving(ScriptedModel()) as server:
        yield server


@pytest.fixture
def stack(tmp_path, model):
    (tmp_path / "stack").mkdir()
    services = Stack(tmp_path / "stack", model)
    yield services
    services.close()


@pytest.fixture
def connect(stack):
    """Gives a Client of the services named, with any other keys of client.yaml."""
    clients = []

    def make(*services, **keys):
        clients.append(deft.Client(point_at(stack, *services, **keys)))
        return clients[-1]

    yield make
    for client in clients:
        client.close()


@pytest.fixture
def proxy_for(stack):
    """Gives a TamperingProxy in front of the service named."""
    proxies = []

    def make(service):
        proxies.append(TamperingProxy(stack.channel(service)))
        return proxies[-1]

    yield make
    for proxy in proxies:
        proxy.close()
