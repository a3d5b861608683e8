"""The share of a folder's skills that the scan flags. Usage: scripts/bench scan_rate FOLDER"""

import json
import sys
import tempfile
import types
from collections import Counter
from pathlib import Path

from tests.support.stack import Stack


def scan(skills):
    """Each skill's findings. One call for each, since some share a name."""
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder), types.SimpleNamespace(base_url="http://127.0.0.1/unused"))
        try:
            for line in stack.deft("skill", "inspect", skills, "--json").stdout.splitlines():
                if (skill := json.loads(line))["loaded"]:
                    done = stack.deft(
                        "skill",
                        "publish",
                        skill["path"],
                        "--namespace=team",
                        "--dry-run",
                        "--json",
                        check=True,
                    )
                    yield json.loads(done.stdout)["skill_version"]["gate"]["findings"]
        finally:
            stack.close()


def main():
    counts = Counter()
    scanned = list(scan(sys.argv[1]))
    for findings in scanned:
        kinds = {(finding["rule"], finding["risk"]) for finding in findings}
        counts.update(
            kinds | {("any rule", risk) for _, risk in kinds} | {("any rule", "any") for _ in kinds}
        )
    print(f"{len(scanned)} skills")
    for (rule, risk), count in sorted(counts.items()):
        print(f"{rule:20} {risk:12} {count:4} {count / len(scanned):6.1%}")


if __name__ == "__main__":
    main()
