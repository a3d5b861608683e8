"""Deep Agents for Python in another process, from an environment of its own in Deft's cache."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.cache import CACHE

PACKAGES = ("deepagents==0.7.32", "langchain-openai==1.8.11", "langgraph-checkpoint-sqlite==3.1.2")


def peer_python():
    folder = CACHE / f"deep-agents-{hashlib.sha256(' '.join(PACKAGES).encode()).hexdigest()[:12]}"
    if not (folder / "complete").exists():
        print(f"Installing Deep Agents in {folder}", file=sys.stderr)
        subprocess.run(["/usr/bin/python3", "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PACKAGES], check=True)
        (folder / "complete").touch()
    return folder / "bin/python"


class DeepAgents:
    def __init__(self, folder, skills, base_url, model):
        self._folder = folder
        copy = shutil.copytree(skills, folder / "peer-skills")
        for path in copy.glob(
            "*/SKILL.md"
        ):  # Deft expands this as it reads, and the peer does not.
            path.write_text(path.read_text().replace("{baseDir}", f"/skills/{path.parent.name}"))
        self._settings = {"base_url": base_url, "model": model, "skills": str(copy)}
        command = [peer_python(), "-I", "-B", Path(__file__).with_name("deep_agents_runner.py")]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def run(self, prompt, files, max_steps):
        """Runs a new thread with `files` in /workspace. Returns its error, or "" for none."""
        with tempfile.TemporaryDirectory(dir=self._folder) as workspace:
            for path in files:
                shutil.copy(path, workspace)
            job = {"workspace": workspace, "prompt": prompt, "max_steps": max_steps}
            print(json.dumps(self._settings | job), file=self._process.stdin, flush=True)
            if not (line := self._process.stdout.readline()):
                sys.exit("The Deep Agents process has ended.")
            return json.loads(line)["error"]

    def close(self):
        self._process.terminate()
        self._process.communicate()
