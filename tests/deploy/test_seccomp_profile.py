"""The container's profile allows what a jail does, and beyond that only what building one takes."""

import re

import pytest

from tests.deploy import seccomp
from tests.deploy.containers import Spec
from tests.support import signing
from tests.support.protos import ROOT

CONFIG = """
sandbox: {signing_key_file: sandbox.key}
auth: {agent_key_files: [sandbox.pub]}
trust: {registry_key_files: [sandbox.pub]}
"""


def allowed_by(profile):
    rules = [rule for rule in profile["syscalls"] if rule["action"] == "SCMP_ACT_ALLOW"]
    return {name for rule in rules for name in rule["names"]}


def allowed_in_a_jail():
    source = (ROOT / "sandbox_service/jail/seccomp.cc").read_text()
    definition = re.search(r'(?s)kAllowed =(.*?");', source)[1]
    return set(" ".join(re.findall(r'"(.*)"', definition)).split())


def builds_a_jail(engine, without=None):
    profile = seccomp.load()
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name != without]
    folder = engine.new_folder()
    signing.new_key(folder / "sandbox")
    (folder / "deft.yaml").write_text(CONFIG)
    command = ["deft-sandbox", "--config=/tmp/deft.yaml", "--check"]
    spec = Spec(command, mounts=[(folder, "/tmp", False)], unmasked=True, seccomp=profile)
    return engine.start(spec).process.wait() == 0


def test_it_takes_nothing_from_a_command():
    assert {"openat", "uname"} <= allowed_in_a_jail() <= allowed_by(seccomp.load())


def test_it_is_enough_to_build_a_jail(engine):
    assert builds_a_jail(engine)


@pytest.mark.parametrize("call", sorted(allowed_by(seccomp.load()) - allowed_in_a_jail()))
def test_each_further_call_is_needed(engine, call):
    assert not builds_a_jail(engine, without=call)
