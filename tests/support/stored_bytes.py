"""What is on disk, for tests that look for something which should not be there."""

import re
import subprocess
from pathlib import Path


def held_by_agent(stack):
    """RocksDB's files, or PostgreSQL's rows."""
    settings = stack.config["agent_service"]
    if "postgres" in settings:
        dump = ["psql", "-Atc", "SELECT encode(value, 'escape') FROM deft_records"]
        return subprocess.check_output([*dump, settings["postgres"]["url"]])
    return b"".join(held_in(path) for path in (stack.folder / "agent-data").iterdir())


def held_in(path):
    """A table of RocksDB's is its keys and values. A folder, or a file that has gone, is empty."""
    if str(path).endswith(".sst"):
        dump = ["sst_dump", f"--file={path}", "--command=scan", "--output_hex"]
        rows = subprocess.run(dump, capture_output=True, text=True).stdout
        pairs = re.findall(r"'([0-9A-F]*)' seq:.* => ([0-9A-F]*)", rows)
        return bytes.fromhex("".join(key + value for key, value in pairs))
    try:
        return Path(path).read_bytes()
    except (FileNotFoundError, IsADirectoryError):
        return b""
