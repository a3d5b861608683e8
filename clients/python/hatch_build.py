"""Generates `deft.v1` from the contracts, as a wheel is built. Run it to do the same for mypy."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def generate(project: Path) -> None:
    is_sdist = (project / "PKG-INFO").exists()
    include = project / "proto" if is_sdist else project.parents[1] / "proto"
    contracts = sorted(include.glob("deft/v1/*.proto"))
    if not contracts:
        raise FileNotFoundError(
            f"there are no contracts in {include}: build from a whole checkout, or from an sdist"
        )
    package = project / "src" / "deft" / "v1"
    if package.exists():
        shutil.rmtree(package)
    outputs = [f"--{kind}_out={project / 'src'}" for kind in ("python", "pyi", "grpc_python")]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={include}"]
    subprocess.run([*protoc, *outputs, *contracts], check=True)
    (package / "__init__.py").touch()


class GenerateContracts(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        generate(Path(self.root))


if __name__ == "__main__":
    generate(Path(__file__).resolve().parent)
