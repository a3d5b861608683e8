"""Runs the built programs as a container engine would, but with bubblewrap.

The image is this machine's /usr, with the programs and the examples. Mounts, host names and ports
are as they would be. Each container has a loopback address in place of a network of its own.
"""

import contextlib
import http.client
import itertools
import json
import os
import re
import secrets
import signal
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.deploy import seccomp
from tests.support.protos import ROOT
from tests.support.stack import BIN, wait_until

IMAGE_USER = re.search(r"(?m)^USER (\d+):", (ROOT / "deploy/Dockerfile").read_text())[1]
EXAMPLES = "/opt/deft/examples"  # The package has them in /usr/share, where nothing can be added.


@dataclass
class Spec:
    command: list
    environment: dict = field(default_factory=dict)
    mounts: list = field(default_factory=list)  # Each is (source, target, is_read_only).
    user: str = IMAGE_USER
    working_dir: str = "/"
    unmasked: bool = False
    seccomp: dict | None = None


def listening_on(address, config):
    """A configuration's text, with the container's address where it says every address."""
    return config.replace("0.0.0.0:", f"{address}:")


class Container:
    def __init__(self, options, spec, address, log):
        self.address = address
        self._log = log
        read, write = os.pipe()
        with open(read) as info, log.open("w") as output, tempfile.TemporaryFile() as program:
            if spec.seccomp:
                seccomp.export(spec.seccomp, program)
                program.seek(0)
                options = [*options, "--seccomp", str(program.fileno())]
            self.process = subprocess.Popen(
                ["bwrap", "--info-fd", str(write), *options, "--", *spec.command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(write, program.fileno()),
            )
            os.close(write)
            started = info.read()
        assert started, self.log
        self._pid = json.loads(started)["child-pid"]

    @property
    def log(self):
        return self._log.read_text()

    def get(self, port, path):
        """The status and the body of an HTTP request, or None if nothing listens."""
        connection = http.client.HTTPConnection(self.address, port)
        with contextlib.closing(connection), contextlib.suppress(ConnectionError):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        return None

    def wait_until(self, condition):
        def holds():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_until(holds)

    def output(self, status=0):
        assert self.process.wait() == status, self.log
        return self.log

    def stop(self):
        os.kill(self._pid, signal.SIGTERM)
        self.output()


class Engine(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._subnet = f"127.{1 + secrets.randbelow(254)}.{secrets.randbelow(256)}"
        self._numbers = itertools.count(1)
        (folder / "etc").mkdir(parents=True)
        (folder / "etc/hosts").write_text("")
        (folder / "etc/nsswitch.conf").write_text("passwd: files\nhosts: files\n")
        (folder / "etc/host.conf").write_text("multi on\n")
        (folder / "etc/resolv.conf").write_text("lookup file\n")
        (folder / "etc/passwd").write_text(f"deft:x:{IMAGE_USER}:{IMAGE_USER}::/tmp:/bin/false\n")

    def new_address(self, *names):
        """Several addresses may have one name."""
        address = f"{self._subnet}.{next(self._numbers)}"
        with (self.folder / "etc/hosts").open("a") as hosts:
            hosts.writelines(f"{address} {name}\n" for name in names)
        return address

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def start(self, spec, address=None):
        container = Container(self._options(spec), spec, address, self.new_folder() / "log")
        self.callback(self._remove, container)
        return container

    @staticmethod
    def _remove(container):
        if container.process.poll() is None and container.address:
            container.stop()
        container.process.kill()
        container.process.wait()

    def _options(self, spec):
        options = ["--unshare-user", "--uid", spec.user, "--gid", spec.user, "--cap-drop", "ALL"]
        options += ["--die-with-parent", "--dev", "/dev", "--clearenv"]
        if spec.unmasked:
            options += ["--bind", "/proc", "/proc"]  # bubblewrap masks any that it mounts itself.
        else:
            options += ["--unshare-pid", "--as-pid-1", "--proc", "/proc"]
            options += ["--ro-bind", "/proc/sys", "/proc/sys"]
        for folder in ("bin", "lib", "lib64", "sbin"):
            options += ["--symlink", f"usr/{folder}", f"/{folder}"]

        image = {path: path for path in ("/usr", "/etc/alternatives", "/etc/ssl/certs")}
        image |= {f"/etc/{file.name}": file for file in (self.folder / "etc").iterdir()}
        image |= {"/opt/deft/bin": BIN, EXAMPLES: ROOT / "examples"}
        for target, source in image.items():
            options += ["--ro-bind", source, target]
        for source, target, is_read_only in spec.mounts:
            options += ["--ro-bind" if is_read_only else "--bind", source, target]
        environment = {"HOME": "/tmp", "PATH": "/opt/deft/bin:/usr/bin"} | spec.environment
        for name, value in environment.items():
            options += ["--setenv", name, value]
        return [*options, "--remount-ro", "/", "--chdir", spec.working_dir]
