"""The share of a folder's skills that the scan flags. Usage: scripts/bench scan_rate FOLDER"""

import json
import sys
from collections import Counter

from tests.support.stack import scratch_stack


def scan(skills):
    """Each skill's findings. One call for each, since some share a name."""
    with scratch_stack() as stack:
        publish = ["skill", "publish", "--namespace=team", "--dry-run", "--json"]
        for line in stack.deft("skill", "inspect", skills, "--json").stdout.splitlines():
            if (skill := json.loads(line))["loaded"]:
                done = stack.deft(*publish, skill["path"], check=True)
                yield json.loads(done.stdout)["skill_version"]["gate"]["findings"]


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
