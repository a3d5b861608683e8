"""Runs an unmodified Deep Agents agent for each JSON line of input, and prints how it ended.

It runs in its own environment, which has `deepagents` and nothing of this repository.
"""

import json
import subprocess
import sys

from deepagents import create_deep_agent
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_openai import ChatOpenAI


class Jail(BaseSandbox):
    """Gives the paths that Deft gives, and keeps a model's commands from the host."""

    def __init__(self, skills, workspace):
        self._command = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        self._command += ["--cap-drop", "ALL", "--clearenv", "--setenv", "PATH", "/usr/bin"]
        self._command += ["--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", "/usr", "/usr"]
        for name in ("bin", "lib", "lib64"):
            self._command += ["--symlink", f"usr/{name}", f"/{name}"]
        self._command += ["--ro-bind", skills, "/skills", "--bind", workspace, "/workspace"]
        self._command += ["--chdir", "/workspace"]

    @property
    def id(self):
        return "jail"

    def _shell(self, script, *arguments, data=b"", timeout=None):
        limit = ["timeout", "--kill-after=1", str(timeout or 120)]
        command = [*self._command, *limit, "bash", "-c", script, "bash", *arguments]
        return subprocess.run(command, input=data, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def execute(self, command, *, timeout=None):
        done = self._shell(command, timeout=timeout)
        return ExecuteResponse(done.stdout.decode(errors="replace"), done.returncode)

    def upload_files(self, files):
        def upload(path, data):
            done = self._shell('mkdir -p "$(dirname "$1")" && cat >"$1"', path, data=data)
            return FileUploadResponse(path, "permission_denied" if done.returncode else None)

        return [upload(path, data) for path, data in files]

    def download_files(self, paths):
        def download(path):
            done = self._shell('cat -- "$1"', path)
            if done.returncode:
                return FileDownloadResponse(path, None, "file_not_found")
            return FileDownloadResponse(path, done.stdout, None)

        return [download(path) for path in paths]


def run(base_url, model, skills, workspace, prompt, max_steps):
    jail = Jail(skills, workspace)
    if (check := jail.execute("python3 -c pass")).exit_code:
        sys.exit(f"The jail for Deep Agents does not work: {check.output}")
    chat = ChatOpenAI(
        base_url=base_url,
        model=model,
        api_key="unused",
        streaming=True,
        stream_usage=True,
        max_retries=0,
        timeout=1800,
    )
    limit = ModelCallLimitMiddleware(run_limit=max_steps, exit_behavior="end")
    agent = create_deep_agent(chat, backend=jail, skills=["/skills/"], middleware=[limit])
    try:
        agent.invoke({"messages": [{"role": "user", "content": prompt}]})
    except Exception as error:  # It is the trial's result.
        return f"{type(error).__name__}: {error}"
    return ""


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps({"error": run(**json.loads(line))}), flush=True)
