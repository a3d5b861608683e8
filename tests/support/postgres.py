"""A real PostgreSQL server on a free loopback port."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
from pathlib import Path

from tests.support.stack import wait_until

# PostgreSQL refuses to be root. In this namespace it is not, and still owns what its starter does.
NOT_ROOT = ["unshare", "--user", "--map-user=65534"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self, folder, disk=None):
        """With a SmallDisk, its data is there. Otherwise it has the default settings."""
        self.folder = disk.folder / "postgres" if disk else folder / "postgres"
        self._launcher = [*disk.enter, *NOT_ROOT] if disk else NOT_ROOT
        self.port = free_port()
        self.process = None
        self._log = folder / "postgres.log"
        self._numbers = itertools.count(1)
        options = ["--auth=trust", "--username=deft", "--no-sync", "--encoding=UTF8", "--locale=C"]
        self._settings = ["-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        if disk:
            options.append("--wal-segsize=1")
            self._settings += ["-c", "max_wal_size=32MB", "-c", "min_wal_size=2MB"]
        subprocess.run(
            [*self._launcher, "initdb", *options, self.folder],
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()

    def url(self, database="postgres"):
        return f"postgresql://deft@127.0.0.1:{self.port}/{database}"

    def query(self, sql, url=None):
        command = ["psql", "--no-psqlrc", "-Atc", sql, url or self.url()]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def new_database(self):
        """The URL of an empty one."""
        name = f"deft{next(self._numbers)}"
        self.query(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [*self._launcher, "postgres", "-D", self.folder, *self._settings], stderr=log
            )
        wait_until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, self._log.read_text()
        with contextlib.suppress(subprocess.CalledProcessError):
            return self.query("SELECT 1")

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        self.process = None

    def kill(self):
        """Every process at once, as when its machine fails."""
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for child in children:
            os.kill(int(child), signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self.process = None
        wait_until(lambda: not any(_holds_memory(child) for child in children))


def _holds_memory(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/statm").read_text().split()[0] != "0"
    return False
