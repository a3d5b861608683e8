"""Deft's services, with both examples published, on a real model behind a recording relay."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.model_relay import ModelRelay
from tests.support.protos import ROOT
from tests.support.stack import Stack

SKILLS = ROOT / "examples" / "skills"


@contextlib.contextmanager
def _server():
    """Yields the base URL, the model's name and the API key."""
    url, name = os.environ.get("OPENAI_BASE_URL"), os.environ.get("DEFT_MODEL")
    if url and name:
        yield url, name, os.environ.get("OPENAI_API_KEY", "")
        return
    if url or name:
        sys.exit("Set both OPENAI_BASE_URL and DEFT_MODEL, or neither for scripts/local-model.")
    with subprocess.Popen([ROOT / "scripts/local-model"], stdout=subprocess.PIPE) as process:
        try:
            if not (url := process.stdout.readline().decode().strip()):
                sys.exit(1)  # It has said why.
            yield url, "local", ""
        finally:
            process.terminate()


@contextlib.contextmanager
def live_stack():
    """Yields a Stack whose `model` is the relay. Its agent has not started yet."""
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}".rstrip(",")
    with (
        _server() as (url, name, api_key),
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(ModelRelay(url, api_key)) as relay,
        contextlib.closing(Stack(Path(folder), relay)) as stack,
    ):
        stack.configure_model(model=name, max_retries=0, idle_timeout="30m", request_timeout="30m")
        for skill in sorted(SKILLS.iterdir()):
            paths = (path for path in skill.rglob("*") if "__pycache__" not in path.parts)
            files = {str(p.relative_to(skill)): p.read_bytes() for p in paths if p.is_file()}
            stack.user().publish(files)
        yield stack
