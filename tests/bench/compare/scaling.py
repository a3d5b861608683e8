"""Workloads that set Deft against itself, or against starting a process. Each yields Figures."""

import random
import re
import statistics
import time

from tests.bench.compare.contenders import Deft
from tests.bench.compare.figures import Figure
from tests.bench.compare.meters import start_ms
from tests.bench.recall import LABELS
from tests.support import protos
from tests.support.clients import skill_files
from tests.support.jails import MIB, mounted, workspace

REQUESTS = [each["request"] for each in LABELS["requests"] if each["language"] == "en"]
BUBBLEWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr", "--symlink", "usr/lib", "/lib"]
BUBBLEWRAP += ["--symlink", "usr/lib64", "/lib64", "--proc", "/proc", "--dev", "/dev"]


def made_up_skills(count, name="skill"):
    """Their words come from the labelled requests, as often as those use them."""
    text = " ".join(REQUESTS)
    words, generator = re.findall(r"[A-Za-z]{2,}", text), random.Random(name)
    for number in range(count):
        description, body = (" ".join(generator.choices(words, k=k)) for k in (30, 400))
        yield skill_files(f"{name}-{number}", description, body)


def publish_ms(user, namespace):
    def once(files):
        start = time.perf_counter()
        assert user.publish(files, namespace).skill_version.HasField("review")
        return (time.perf_counter() - start) * 1000

    return [once(files) for files in made_up_skills(100, "later")]


def execute(deft, calls=100, variants=({},), pause_ms=50, at_once=1, blobs=None, **command):
    """Each call ends with its signed receipt."""
    deft.user.execute("true", blobs=blobs, **command)
    commands = [{"argv": ["true"], **command, **variant} for variant in variants]
    requests = [protos.sandbox.ExecuteRequest(command=each) for each in commands]
    checks = {"expect": "TERMINATION_EXITED", "reject": "exitCode"}
    pace = {"pause_ms": pause_ms, "at_once": at_once}
    return deft.load("sandbox", "SandboxService/Execute", requests, calls, **pace, **checks)


def commands(bench):
    generator = random.Random(1)
    files = {f"file-{n}": generator.randbytes(MIB) for n in range(100 * bench.scale)}
    with Deft(bench.model, None) as deft:
        bare = {"bubblewrap": start_ms(*BUBBLEWRAP, "/usr/bin/true")}
        plain = execute(deft)["ms"]
        # A jail that was built for other limits is of no use.
        limits = [{"limits": {"processes": count}} for count in (100, 101)]
        cold = execute(deft, variants=limits)["ms"]
        saturated = execute(deft, 500, pause_ms=0, at_once=8)
        loaded = execute(deft, **workspace(**files))["ms"]
    yield Figure("`Execute` of `true`: steady", "ms", plain, bare, at_most=1 / 2)
    yield Figure("`Execute` of `true`: cold", "ms", cold, bare)
    yield Figure("`Execute` of `true`: 8 at once", "ms", saturated["ms"])
    yield Figure("`Execute` of `true`: a second, 8 at once", "", [500 / saturated["seconds"]])
    name = f"`Execute` with {len(files):,} unchanged files of 1 MiB"
    yield Figure(name, "ms", loaded, {"Plain": plain}, at_most=2)


def library(bench):
    """A new thread and one reply. "Do it" has only words that a search passes over."""
    count = 10_000 * bench.scale
    with Deft(bench.model, None) as deft:
        bench.model.follow()
        mounted(deft.user, *made_up_skills(10))
        few = deft.run(300, message="Do it")["ms"][100:]
        skills = mounted(deft.user, *made_up_skills(count))
        cold = deft.run(1, message="Do it")["seconds"]
        assert deft.user.run().one("skills_loaded").skill_count == count
        many = deft.run(300, message="Do it")["ms"][100:]
        bench.model.follow()
        searching = [deft.run(1, message=request)["ms"][0] for request in REQUESTS[:50]]
        sizes = bench.model.follow()["sizes"]

        queries = [protos.registry.SearchSkillsRequest(query=request) for request in REQUESTS]
        deft.user.registry_call("SearchSkills", query="warm")
        search = "registry", "RegistryService/SearchSkills", queries, len(queries)
        found = deft.load(*search, expect="skill-")["ms"]
        bare = {"A bare start": start_ms("/usr/bin/true")}
        plain, loaded = execute(deft)["ms"], execute(deft, **skills)["ms"]
        to_few, to_many = (publish_ms(deft.user, namespace) for namespace in ("other", "team"))
        changed = deft.run(1, message="Do it")["seconds"]

    name = f"Library of {count:,}"
    yield Figure(f"{name}: a new thread, search aside", "ms", many, {"With 10": few}, at_most=2)
    yield Figure(f"{name}: a new thread, with its search", "ms", searching)
    yield Figure(f"{name}: the first run, which fetches and indexes it", "s", [cold])
    yield Figure(f"{name}: the first request", "kB", [size / 1000 for size in sizes])
    slowest = statistics.quantiles(found, n=100, method="inclusive")[98]
    yield Figure(f"{name}: search p99", "ms", [slowest], bare, at_most=20)
    yield Figure(f"{name}: publishing one more", "ms", to_many, {"To a new one": to_few})
    yield Figure(f"{name}: the first run after that", "s", [changed])
    yield Figure(f"`Execute` with {count:,} skills", "ms", loaded, {"Plain": plain}, at_most=2)
