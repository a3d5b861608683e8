"""How long a revoked skill goes on being used, from just before RevokeSkill is called.

The model is a scripted test double. Each trial's outcome is checked.
"""

import statistics
import time

from tests.support.clients import Run, skill_files, version_id
from tests.support.scripted_model import call
from tests.support.stack import scratch_stack, wait_until

TRIALS = 50


def trial(stack, name):
    """Seconds until a new run has ended without the skill, and until one using it has stopped."""
    user = stack.user()
    script = f"/skills/{name}/wait.sh"
    user.publish(skill_files(name, **{"wait.sh": b"sleep 100"}))
    stack.model.queue(
        call("read_file", file_path=f"/skills/{name}/SKILL.md"),
        call("execute", command=f"sh {script}"),
    )
    stream = user.start_run()
    wait_until(lambda: stack.is_running(script))

    start = time.monotonic()
    user.registry_call("RevokeSkill", id=version_id(name, "0.0.1"), reason="Benchmark")
    fresh = user.run()
    not_loaded = time.monotonic() - start
    stopped = Run.read(stream)
    wait_until(lambda: not stack.is_running(script))
    ended = time.monotonic() - start
    assert "has been revoked" in stopped.error
    assert name not in fresh.skills
    return not_loaded, ended


def main():
    with scratch_stack() as stack:
        trials = [trial(stack, f"skill-{number}") for number in range(TRIALS)]
    labels = ("A new run has ended without it", "A run and its script have stopped")
    for label, times in zip(labels, zip(*trials, strict=True), strict=True):
        median, worst = statistics.median(times) * 1000, max(times) * 1000
        print(f"{label}: median {median:.0f} ms, worst {worst:.0f} ms")


if __name__ == "__main__":
    main()
