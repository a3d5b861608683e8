import pytest

from tests.deploy.cluster import Cluster
from tests.deploy.containers import Engine
from tests.deploy.release import Release
from tests.support import sales_double
from tests.support.postgres import Postgres
from tests.support.scripted_model import ScriptedModel, serving


@pytest.fixture
def model():
    """A scripted test double that follows the sales example."""
    with serving(ScriptedModel(sales_double.next_step)) as server:
        yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def release(cluster, postgres, model, tmp_path):
    """In a namespace of its own, and ready to be installed."""
    return Release(cluster, tmp_path / "release", postgres.new_database(), model.base_url)


@pytest.fixture
def engine(tmp_path):
    """Every container that is still running must also stop cleanly at the end of the test."""
    with Engine(tmp_path / "engine") as started:
        yield started
