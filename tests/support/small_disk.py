"""A small file system that a test can fill: a tmpfs, in a mount namespace of its own."""

import contextlib
import subprocess
from pathlib import Path


class SmallDisk:
    def __init__(self, folder, size):
        folder.mkdir()
        script = f'mount -t tmpfs -o size={size} small "$0" && echo mounted && exec cat'
        self._holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"mounted\n"
        pid = self._holder.pid
        # It is at `folder` for a command that starts with `enter`, and at `path` for any other.
        self.folder = folder
        self.enter = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]
        self.path = Path(f"/proc/{pid}/root{folder}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    @contextlib.contextmanager
    def full(self):
        filler = self.path / "filler"
        with filler.open("wb", buffering=0) as file, contextlib.suppress(OSError):
            while file.write(bytes(1 << 20)):
                pass
        try:
            yield
        finally:
            filler.unlink()
