"""What 10,000 commands of every kind leave in the sandbox's service, and how long they take."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.jails import MIB, ending, holdings, mounted, needy_skill, processes_with
from tests.support.stack import scratch_stack, wait_until

COMMANDS = 10_000
KINDS = [
    ("true", {}, "exited"),
    ("(exec -a deft-leftover sleep 60) & echo $RANDOM$RANDOM >a; touch /tmp/b", {}, "exited"),
    ("ls /skills/tool; exec 3<>/dev/tcp/127.0.0.1/3128", {}, "exited"),
    ("mkdir -p a/b; chmod 0 a/b a; kill -KILL $$", {}, "exited"),
    ("exec -a deft-leftover sleep 60", {"timeout": {"nanos": 5_000_000}}, "timed_out"),
    ("head -c 1M /dev/zero >a", {"disk_bytes": 4096}, "disk_limit"),
]


def resident_mib(stack):
    pages = Path(f"/proc/{stack.processes['sandbox'].pid}/statm").read_text().split()[1]
    return int(pages) * 4096 / MIB


def measure(stack, cache):
    grant = {"tenant": "*", "skill": "team/*", "domains": ["a.test"]}
    stack.configure(sandbox={"cache_dir": str(cache), "max_cache_bytes": "1MiB", "grants": [grant]})
    stack.configure(sandbox={"cache_idle_timeout": "2s"})
    user = stack.user()
    skill = mounted(user, needy_skill("tool", {}, domains="a.test"))

    def run(number):
        command, limits, expected = KINDS[number % len(KINDS)]
        start = time.monotonic()
        found = ending(user.execute(command, limits=limits, **skill))
        assert found == expected, (command, found)
        return time.monotonic() - start

    alone = statistics.median(run(0) for _ in range(200))
    for number in range(len(KINDS)):
        run(number)
    time.sleep(3)  # For the waiting cells and the cache to expire.
    before, memory, start = holdings(stack, cache), resident_mib(stack), time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(COMMANDS)))
    took = time.monotonic() - start

    blobs = len(list(cache.glob("*/blob-*")))
    wait_until(lambda: holdings(stack, cache) == before)
    assert processes_with("deft-leftover") == []
    memory_after = resident_mib(stack)
    stack.close()
    assert list(cache.iterdir()) == []
    print(f"`true` alone: median {alone * 1000:.1f} ms")
    print(f"{COMMANDS} commands, four at once: {took:.0f} s")
    print(f"No process, descriptor, mount or file is left. A cache of 1 MiB held {blobs} blobs.")
    print(f"Resident memory: {memory:.0f} MiB before, {memory_after:.0f} MiB after")


def main():
    with tempfile.TemporaryDirectory() as cache, scratch_stack() as stack:
        Path(cache).chmod(0o777)
        measure(stack, Path(cache))


if __name__ == "__main__":
    main()
