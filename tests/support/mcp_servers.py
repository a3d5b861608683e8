"""Starts crm_server.py, or says how the agent can."""

import subprocess
import sys
from pathlib import Path

SERVER = str(Path(__file__).with_name("crm_server.py"))


class McpServers:
    def __init__(self, folder):
        self._folder = folder
        self._processes = []

    def config(self, transport="stdio", era="modern", port=0):
        """An entry of `mcp_servers`."""
        command = [sys.executable, SERVER, transport, era, str(port)]
        if transport == "stdio":
            return {"command": command, "working_dir": str(self._folder)}
        process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.PIPE, text=True)
        self._processes.append(process)
        with process.stdout:
            return {"url": f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"}

    @property
    def effects(self):
        log = self._folder / "effects.log"
        return log.read_text().splitlines() if log.exists() else []

    def close(self):
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()
