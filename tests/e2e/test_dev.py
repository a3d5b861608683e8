"""`deft dev`, and the grpcurl commands that the docs give for it."""

import contextlib
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import sales_double
from tests.support.clients import skill_files, write_skill
from tests.support.protos import ROOT
from tests.support.stack import BIN, SALES_SKILL, wait_until


class Dev:
    def __init__(self, folder, model):
        self.folder = folder
        self.env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
        self.env |= {"DEFT_DIR": "", "DEFT_TOKEN": ""}
        self.config = yaml.safe_load((ROOT / "examples/deft.yaml").read_text())
        self.config["models"]["main"]["base_url"] = model.base_url

    @contextlib.contextmanager
    def running(self):
        (self.folder / "conf").mkdir(exist_ok=True)
        (self.folder / "conf/deft.yaml").write_text(yaml.safe_dump(self.config))
        command = ["deft", "dev", "--config", "conf/deft.yaml", "--free-ports"]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                word, *addresses = process.stdout.readline().split()
                assert word == "ready"
                self.addresses = dict(address.split("=") for address in addresses)
                yield process
            finally:
                process.terminate()

    def shell(self, script):
        command = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )

    def is_listening(self):
        for address in self.addresses.values():
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0:
                    return True
        return False


@pytest.fixture
def dev(tmp_path, model):
    return Dev(tmp_path, model)


def test_its_state_is_private_and_outlasts_it(dev):
    with dev.running() as process:
        token = dev.shell("deft token --tenant dev --user dev").stdout.strip()
        dev.shell(f"deft skill publish {SALES_SKILL} --namespace team; deft run Hello --thread t")
        assert "another `deft dev` is using" in dev.shell("deft dev --free-ports").stderr
    assert (process.returncode, dev.is_listening()) == (0, False)
    assert (dev.folder / ".deft").stat().st_mode & 0o077 == 0

    with dev.running() as process:
        assert "sales-summary" in dev.shell(process.stdout.readline()).stdout, "the line to paste"
        dev.env["DEFT_TOKEN"] = token
        assert "verified" in dev.shell("deft skill show team/sales-summary").stdout
        assert dev.shell("deft files ls --thread t").returncode == 0
        assert (
            "role publisher" in dev.shell(f"deft skill publish {SALES_SKILL} --namespace x").stderr
        )


def test_a_folder_source_starts_at_the_configuration_and_needs_no_leave(dev):
    write_skill(dev.folder / "conf/skills/local", skill_files("local"))
    dev.config["agents"]["default"]["skills"] = ["dir:./skills"]
    with dev.running():
        assert "1 skill: local (unsigned)" in dev.shell("deft run Hello").stderr


@pytest.mark.parametrize("victim", ["dev", "service"])
def test_no_part_outlives_another(dev, victim):
    with dev.running() as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        assert len(children) == 3
        os.kill(process.pid if victim == "dev" else int(children[0]), signal.SIGKILL)
        assert process.wait() == (-signal.SIGKILL if victim == "dev" else 1)
        wait_until(lambda: not dev.is_listening())


def test_a_bad_configuration_is_reported_with_its_line(dev):
    (dev.folder / "bad.yaml").write_text("agents:\n  default:\n    modle: main\n")
    result = dev.shell("deft dev --config bad.yaml --free-ports")
    assert result.returncode == 1
    assert result.stderr.startswith(
        'deft: bad.yaml:3: unknown key "modle" in agents.default; the keys are model'
    )

    (dev.folder / "bad.yaml").write_text("agents:\n  default:\n    model: main\n")
    result = dev.shell("deft dev --config bad.yaml --free-ports")
    assert (result.returncode, result.stdout) == (1, "")
    assert 'agents.default: model "main" is not one of `models`' in result.stderr


def test_every_grpcurl_command_in_the_docs_works(dev, model):
    model.otherwise = sales_double.next_step
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/grpc.md").read_text(), re.S))
    (dev.folder / "examples").symlink_to(ROOT / "examples")
    with dev.running():
        for port, service in enumerate(("agent", "registry", "sandbox"), start=7410):
            script = script.replace(f"127.0.0.1:{port}", dev.addresses[service])
        result = dev.shell(script)

    assert result.returncode == 0, result.stderr
    assert result.stdout.count('"status": "SERVING"') == 3
    for service in ("Agent", "Registry", "Sandbox"):
        assert f"deft.v1.{service}Service\n" in result.stdout
        assert f"deft.v1.{service}Service is a service" in result.stdout
    for expected in (
        '"name": "sales-summary"',
        '"stdout": "aGVsbG8K"',
        "| 3 | 300.00 | 190.00 | 110.00 |",
    ):
        assert expected in result.stdout
