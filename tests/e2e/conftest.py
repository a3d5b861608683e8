import os
import shutil
import tempfile
from pathlib import Path

# The tests start programs while gRPC has threads, and no child uses gRPC before it execs.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

import pytest

from tests.support.fixtures import ada, gate  # noqa: F401
from tests.support.mcp_servers import McpServers
from tests.support.postgres import Postgres
from tests.support.proxy import TamperingProxy
from tests.support.scripted_model import ScriptedModel, serving
from tests.support.stack import Stack


def pytest_generate_tests(metafunc):
    """DEFT_TEST_STORE=postgres runs on PostgreSQL what would otherwise run on RocksDB alone."""
    if metafunc.definition.get_closest_marker("each_store") and "store" in metafunc.fixturenames:
        metafunc.parametrize("store", ["rocksdb", "postgres"])


@pytest.fixture
def model():
    """A scripted test double."""
    with serving(ScriptedModel()) as server:
        yield server


@pytest.fixture
def store():
    return os.environ.get("DEFT_TEST_STORE", "rocksdb")


@pytest.fixture
def stack(request, tmp_path, model, store):
    """Every service must also exit cleanly at the end of every test."""
    (tmp_path / "stack").mkdir()
    services = Stack(tmp_path / "stack", model)
    if store == "postgres":
        services.use_postgres(request.getfixturevalue("postgres").new_database())
    yield services
    services.close()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """Shared, so a test that stops a server starts one of its own."""
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def tamper_with(stack):
    """Puts a TamperingProxy between the agent and the service named."""
    proxies = []

    def insert(service):
        proxies.append(TamperingProxy(stack.channel(service)))
        stack.configure(agent_service={service: proxies[-1].address})
        return proxies[-1]

    yield insert
    for proxy in proxies:
        proxy.close()


@pytest.fixture
def mcp(tmp_path):
    """Gives the configuration of servers made with the official MCP SDK."""
    servers = McpServers(tmp_path)
    yield servers
    servers.close()


@pytest.fixture
def public_folder():
    """A folder that any account can use."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def cache(public_folder, stack):
    """The sandbox's cache_dir."""
    stack.configure(sandbox={"cache_dir": str(public_folder)})
    yield public_folder
    stack.close()
