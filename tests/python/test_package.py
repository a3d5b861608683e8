"""Builds and installs clients/python as a user would, and runs the tests in installed/ on that."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INSTALLED = Path(__file__).parent / "installed"
# The pinned tools have every dependency already.
PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation")


def python(*arguments, site=None, cwd=None, status=0):
    environment = os.environ | ({"PYTHONPATH": str(site)} if site else {})
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from the sdist, away from the checkout."""
    folder = tmp_path_factory.mktemp("dist")
    python("-m", "build", "--no-isolation", "--outdir", folder, ROOT / "clients/python")
    (built,) = folder.glob("deft_client-*-py3-none-any.whl")
    return built


@pytest.fixture(scope="session")
def site(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    python(*PIP_INSTALL, "--no-deps", "--no-compile", "--target", folder, wheel)
    return folder


@pytest.mark.parametrize("group", sorted({path.parent.name for path in INSTALLED.glob("*/test_*")}))
def test_installed(site, group):
    print(python("-m", "pytest", INSTALLED / group, site=site))


def test_it_has_defts_version_and_accepts_the_versions_that_it_is_tested_with(wheel):
    version = re.search(r"project\(deft VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert wheel.name.startswith(f"deft_client-{version}-")
    python(*PIP_INSTALL, "--dry-run", f"{wheel}[deepagents]")


def test_it_installs_from_a_git_url(tmp_path):
    for folder in ("clients", "proto"):
        shutil.copytree(ROOT / folder, tmp_path / "repository" / folder)
    commit = "git -c user.name=Ada -c user.email=ada@example.com commit -qm All"
    script = f"git init -q && git add . && {commit}"
    subprocess.run(script, shell=True, cwd=tmp_path / "repository", check=True)
    url = f"git+file://{tmp_path}/repository#subdirectory=clients/python"
    python(*PIP_INSTALL, "--no-deps", "--no-compile", "--target", tmp_path / "site", url)
    shutil.rmtree(tmp_path / "repository")

    program = (
        "import sys, deft, deft.v1.agent_pb2_grpc as stubs\n"
        "assert 'deepagents' not in sys.modules\n"
        "print(stubs.__file__)\n"
        "sys.modules['deepagents'] = None\n"
        "import deft.deepagents"
    )
    printed = python("-c", program, site=tmp_path / "site", cwd=tmp_path, status=1)
    assert printed.startswith(str(tmp_path / "site"))
    assert "install deft-client with its extra, [deepagents]" in printed


def test_a_type_checker_sees_both_clients_signatures(site, tmp_path):
    (tmp_path / "use.py").write_text(
        "import deft\n"
        "reveal_type(deft.Client().run('Go.').pending_calls[0].tool)\n"
        "deft.Client().put_file('a', 1)\n"
        "async def main() -> None:\n"
        "    reveal_type(await deft.AsyncClient().get_file('a'))\n"
    )
    said = python("-m", "mypy", "--strict", "use.py", site=site, cwd=tmp_path, status=1)
    assert re.search(r'use.py:2: note: Revealed type is "(builtins\.)?str"', said), said
    assert re.search(r'use.py:3: error: .* incompatible type "int"; expected "bytes \| str"', said)
    assert re.search(r'use.py:5: note: Revealed type is "(builtins\.)?bytes"', said)
    assert "Found 1 error" in said
