"""Two agents on one PostgreSQL, and two sandboxes."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.support.clients import Run, decide, read_until
from tests.support.scripted_model import call, held_at, say
from tests.support.stack import wait_until


@pytest.fixture
def store():
    return "postgres"


@pytest.fixture
def elsewhere(ada):
    """The same user, at the second replica."""
    return ada.on("agent2")


def start_held(user, model, gate, **request):
    model.queue(held_at(gate))
    stream = user.start_run(thread_id="t", **request)
    next(each for each in stream if each.HasField("delta"))
    return stream


def test_any_replica_serves_any_thread_and_answers_its_pause(stack, ada, elsewhere, model):
    stack.configure_agent(interrupt_on={"execute": True})
    ada.put("a", b"from the first\n")
    (pending,) = ada.attempt(("execute", {"command": "cat a"}), request_id="r").pending
    assert elsewhere.run(thread_id="t", request_id="r").pending == [pending]
    assert elsewhere.resume(decide(pending)).told == ["from the first\n[Exit code 0]"]
    assert ada.run("Again.", thread_id="t").answer == "Done."
    assert "from the first" in model.last["messages"][3]["content"]
    assert ada.watch("t").events == elsewhere.watch("t").events


def test_another_replica_streams_a_run_and_queues_behind_it(ada, elsewhere, model, gate):
    stream = start_held(ada, model, gate)
    watching = elsewhere.ask("WatchThread", thread_id="t")
    read_until(watching, "prompt_changed")
    assert "is busy" in elsewhere.run(thread_id="t").error
    dropped, queued = (elsewhere.start_run(thread_id="t", if_busy="IF_BUSY_QUEUE") for _ in "ab")
    assert ada.cancel(run_id=next(dropped).queued_run_id)
    assert "cancelled while it was queued" in Run.read(dropped).error
    next(queued)

    gate.set()
    assert Run.read(watching).events == Run.read(stream).events
    assert Run.read(queued).answer == "Done."


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
def test_another_replica_stops_a_run_and_its_command(stack, ada, elsewhere, model, how):
    model.queue(call("execute", command="sleep 97"))
    stream = ada.start_run(thread_id="t")
    wait_until(lambda: stack.is_running("97"))
    if how == "cancel":
        assert elsewhere.cancel()
    else:
        assert elsewhere.run(thread_id="t", if_busy="IF_BUSY_INTERRUPT").answer == "Done."
    assert Run.read(stream).code == "CANCELLED"
    wait_until(lambda: not stack.is_running("97"))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_the_run_of_a_replica_that_ends_goes_on_in_another(stack, ada, elsewhere, model, gate, how):
    stack.configure(agent_service={"server": {"drain_timeout": "10ms"}})
    stream = start_held(ada, model, gate)
    watching = elsewhere.ask("WatchThread", thread_id="t")
    read_until(watching, "prompt_changed")
    stack.stop("agent", how)
    stream.cancel()
    rest = Run.read(watching)
    assert (rest.kinds[0], rest.answer) == ("run_taken_over", "Done.")


def test_a_run_that_is_cancelled_while_its_replica_is_dead_stays_so(
    stack, ada, elsewhere, model, gate
):
    stack.address("agent2")
    stream = start_held(ada, model, gate)
    stack.stop("agent", signal.SIGKILL)
    stream.cancel()
    assert elsewhere.cancel()
    assert "cancelled" in elsewhere.watch("t").one("run_finished").error_message
    assert len(model.requests) == 1


def test_a_paused_replica_that_wakes_up_cannot_write(stack, ada, elsewhere, model, gate):
    stack.address("agent2")
    stale = call("write_file", file_path="stale", content="x")
    stale.parts.insert(0, gate)
    model.queue(stale, say("From the second."))
    stream = ada.start_run(thread_id="t")
    wait_until(lambda: model.received)
    stack.processes["agent"].send_signal(signal.SIGSTOP)
    try:
        finished = elsewhere.watch("t")
        gate.set()
    finally:
        stack.processes["agent"].send_signal(signal.SIGCONT)

    # Its own client is told what really happened.
    assert Run.read(stream).events == finished.events
    wait_until(lambda: "abandoned" in stack.log("agent"))
    assert (finished.answer, ada.watch("t").events, ada.paths()) == (
        "From the second.",
        finished.events,
        [],
    )
    assert ada.run(thread_id="t").answer == "Done."


def test_a_replica_that_is_paused_within_a_transaction_loses_its_locks(
    stack, ada, elsewhere, postgres
):
    url = stack.config["agent_service"]["postgres"]["url"]
    locks = "SELECT count(*) FROM pg_locks JOIN pg_database ON database = oid "
    locks += "WHERE locktype = 'advisory' AND datname = current_database()"
    for user in (ada, elsewhere):
        user.put("a", b"x")
    first, done = stack.processes["agent"], threading.Event()

    def keep_uploading():
        while not done.is_set():
            with contextlib.suppress(grpc.RpcError):
                ada.put("big", os.urandom(1 << 20) * 8)

    def is_paused_with_a_lock():
        first.send_signal(signal.SIGCONT)
        time.sleep(0.03)
        first.send_signal(signal.SIGSTOP)
        return postgres.query(f"SELECT pg_sleep(0.1); {locks}", url).split() != ["0"]

    with ThreadPoolExecutor() as pool:
        pool.submit(keep_uploading)
        try:
            wait_until(is_paused_with_a_lock)
            assert elsewhere.put("a", b"from the second").size == 15
        finally:
            done.set()
            first.send_signal(signal.SIGCONT)
    assert ada.get("a") == b"from the second"


def test_threads_spread_over_sandboxes_and_each_keeps_to_one_until_it_is_lost(stack, ada, model):
    stack.sandboxes, stack.retry_timeout = ["sandbox", "sandbox2"], "20s"
    for name in stack.sandboxes:
        stack.start(name, {"sandbox": {"runtimes": {"host": {"env": {"WHERE": name}}}}})

    def where(thread_id, before=""):
        return ada.tool("execute", thread_id, command=f"{before}echo $WHERE").split()[0]

    threads = iter(range(100))
    home = {}
    wait_until(lambda: home.update({where(name := f"t{next(threads)}"): name}) or len(home) == 2)
    for sandbox, thread_id in home.items():
        assert [where(thread_id) for _ in range(4)] == [sandbox] * 4

    model.queue(call("execute", command="echo $WHERE >> log; [ $WHERE = sandbox ] || sleep 96"))
    stream = ada.start_run(thread_id=home["sandbox2"])
    wait_until(lambda: stack.is_running("96", "sandbox2"))
    stack.stop("sandbox2", signal.SIGKILL)
    assert Run.read(stream).told == ["[Exit code 0]"]
    assert ada.get("log", home["sandbox2"]) == b"sandbox\n"


def test_a_full_sandbox_passes_a_thread_on_to_another(stack, ada, model):
    stack.sandboxes = ["sandbox", "sandbox2"]
    stack.configure(sandbox={"queue": {"max_running": 1, "max_waiting": 0}})
    for _ in range(3):
        results = ada.tools(*[("execute", {"command": "sleep 0.5"})] * 2)
    assert [result.content for result in results] == ["[Exit code 0]"] * 2
