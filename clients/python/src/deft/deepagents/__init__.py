"""Deep Agents backends on Deft's registry and sandbox. They need `deft-client[deepagents]`."""

import importlib.util

if importlib.util.find_spec("deepagents") is None:
    raise ModuleNotFoundError(
        "deft.deepagents needs Deep Agents: install deft-client with its extra, [deepagents]",
        name="deepagents",
    )

from deft.deepagents._sandbox import DeftSandboxBackend
from deft.deepagents._skills import DeftSkillsBackend

__all__ = ["DeftSandboxBackend", "DeftSkillsBackend"]
