"""How often a search finds the skill that a request wants, among several hundred public skills.

The requests are model-labelled. The skills are fetched from their own repositories, with git.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import grpc
import yaml

from tests.support.cache import CACHE
from tests.support.stack import scratch_stack

LABELS = yaml.safe_load((Path(__file__).parent / "data" / "skill_requests.yaml").read_text())
CLONE = CACHE / "public-skills"
FRONTMATTER = re.compile(rb"\A.*?---.*?\n---[^\n]*\n", re.S)


def git(*arguments):
    return subprocess.run(
        ["git", "-C", CLONE, *arguments], check=True, stdout=subprocess.PIPE
    ).stdout


def public_skills():
    """Each SKILL.md, which is all that a search reads."""
    CLONE.mkdir(parents=True, exist_ok=True)
    git("init", "--quiet", "--bare")
    for source in LABELS["sources"]:
        commit = source["commit"]
        if not git("tag", "--list", f"at-{commit}"):
            git(
                "fetch",
                "--quiet",
                "--depth=1",
                source["repository"],
                f"{commit}:refs/tags/at-{commit}",
            )
        for path in git("ls-tree", "-rz", "--name-only", commit, source.get("folder", ".")).split(
            b"\0"
        ):
            if os.path.basename(path) == b"SKILL.md":
                yield git("show", b"%s:%s" % (commit.encode(), path))


def publish(user, texts):
    """The first of each name. A second has the same version, and so is refused."""
    for text in texts:
        try:
            user.publish({"SKILL.md": text}, version="1.0.0")
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.ALREADY_EXISTS:
                print(f"Not published: {error.details()}", file=sys.stderr)


def search(user, query):
    while (found := user.registry_call("SearchSkills", query=query)).embeddings_failure:
        if "still being embedded" not in found.embeddings_failure:
            sys.exit(found.embeddings_failure)
        time.sleep(1)
    return found


def listed(user, message):
    """The skills in an agent's prompt."""
    while "embeddings-unavailable" in (run := user.run(message)).warnings:
        time.sleep(1)
    return run.skills


def report(user, split):
    groups = {"all": []}
    for request in LABELS["requests"]:
        if split not in ("all", request["split"]):
            continue
        found = search(user, request["request"])
        ranked = [match.name for match in found.matches]
        lists = [ranked[:1], ranked[:5], ranked[:10], listed(user, request["request"])]
        for group in ("all", request["language"]):
            hits = [not set(names).isdisjoint(request["skills"]) for names in lists]
            groups.setdefault(group, []).append(hits)
    print(f"{found.skills_searched} skills; model-labelled requests of the split `{split}`")
    print(
        "| Language | Requests | Recall at 1 | At 5 | At 10 | In the prompt |\n" + "|---" * 6 + "|"
    )
    for group, rows in groups.items():
        shares = [f"{sum(column) / len(rows):.2f}" for column in zip(*rows, strict=True)]
        print(f"| {group} | {len(rows)} | {' | '.join(shares)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["tune", "test", "all"], default="test")
    parser.add_argument("--no-bodies", action="store_true", help="publish the frontmatter alone")
    parser.add_argument("--embeddings", type=yaml.safe_load, help="search.embeddings, as YAML")
    options = parser.parse_args()
    with scratch_stack() as stack:
        if options.embeddings:
            stack.configure(search={"embeddings": options.embeddings})
        texts = public_skills()
        if options.no_bodies:
            texts = (FRONTMATTER.match(text)[0] for text in texts)
        publish(stack.user(), texts)
        report(stack.user(), options.split)


if __name__ == "__main__":
    main()
