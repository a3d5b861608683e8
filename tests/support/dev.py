"""`deft dev` in a folder of its own, and a shell beside it."""

import contextlib
import os
import re
import socket
import subprocess

import yaml

from tests.support.protos import ROOT
from tests.support.stack import BIN


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)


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
            command, cwd=self.folder, env=self.env, input="", capture_output=True, text=True
        )

    def is_listening(self):
        for address in self.addresses.values():
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0:
                    return True
        return False
