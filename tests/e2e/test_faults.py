"""Faults under load. scripts/faults runs these for longer, by DEFT_FAULT_KILLS and DEFT_FAULT_SEED.

The seed fixes which faults come, and in what order. Where they land depends on timing.
"""

import collections
import os
import random
import signal
import time

import pytest

from tests.support.jails import Listener
from tests.support.postgres import Postgres
from tests.support.small_disk import SmallDisk
from tests.support.stack import wait_until
from tests.support.workload import AGENTS, SANDBOXES, Workload

KILLS = int(os.environ.get("DEFT_FAULT_KILLS", "12"))
SEED = int(os.environ.get("DEFT_FAULT_SEED", "1"))
SERVICES = (*AGENTS, *SANDBOXES, "registry")


@pytest.fixture
def site():
    with Listener() as listener:
        yield listener


def await_progress(workload, runs):
    goal = len(workload.runs) + runs
    wait_until(lambda: len(workload.runs) >= goal)


def inflict(fault, dice, stack, postgres, disk):
    if fault == "postgres":
        postgres.kill()
        time.sleep(dice.uniform(0, 1))
        postgres.start()
    elif fault == "pause":
        replica = stack.processes[dice.choice(AGENTS)]
        replica.send_signal(signal.SIGSTOP)
        time.sleep(dice.uniform(1, 3))
        replica.send_signal(signal.SIGCONT)
    elif fault == "full disk":
        with disk.full():
            time.sleep(dice.uniform(1, 2))
        # With no room for its log, PostgreSQL stops, and it is for its operator to start it again.
        postgres.kill()
        postgres.start()
    else:
        stack.stop(fault, signal.SIGKILL, hang_up=False)
        time.sleep(dice.uniform(0, 1))
        stack.start(fault)


def report(title, *tallies):
    print(f"\n{title} (seed {SEED}; the model is a scripted test double)")
    for tally in tallies:
        for what, count in sorted(tally.items()):
            print(f"{count:8}  {what}")


@pytest.mark.timeout(120 + 15 * KILLS)
def test_nothing_is_lost_or_repeated_whatever_fails(stack, site, tmp_path):
    dice = random.Random(SEED)
    inflicted = collections.Counter()
    with SmallDisk(tmp_path / "disk", "400m") as disk, Postgres(tmp_path, disk) as postgres:
        stack.use_postgres(postgres.url(), "1s")
        workload = Workload(stack, site, SEED, model_fault_rate=0.1)
        with workload.running():
            for _ in range(0, KILLS, len(SERVICES) + 1):
                faults = [*SERVICES, "postgres", "pause", "full disk"]
                for fault in dice.sample(faults, len(faults)):
                    if dice.random() < 0.7:  # Otherwise it strikes while the last is being mended.
                        await_progress(workload, 1)
                    inflict(fault, dice, stack, postgres, disk)
                    inflicted[
                        fault if fault in ("pause", "full disk") else f"kills of {fault}"
                    ] += 1
        tally = workload.check()
        stack.close()
    report("Faults", inflicted, {f"model: {k}": n for k, n in workload.model_faults.items()}, tally)
    assert min(tally["takeovers"], tally["runs completed"], len(workload.model_faults)) > 0


def test_a_rolling_restart_fails_no_run_and_no_call(stack, site, postgres):
    stack.use_postgres(postgres.new_database())
    workload = Workload(stack, site, SEED)
    with workload.running():
        for service in SERVICES * max(1, KILLS // 50):
            await_progress(workload, 3)
            stack.stop(service, hang_up=False)
            stack.start(service)
    tally = workload.check()
    report("Rolling restart", tally)
    assert set(tally) == {"runs completed", "takeovers", "events"}
