"""The agent's store on PostgreSQL: the store's own suite, bad settings, outages and moving in."""

import os
import subprocess

import pytest

from tests.support.clients import Run, decide, fails, read_until
from tests.support.following import persist
from tests.support.postgres import Postgres, free_port
from tests.support.scripted_model import held_at
from tests.support.stack import BIN, deft


def test_the_stores_unit_tests_pass_on_postgres(postgres):
    done = subprocess.run(
        [BIN / "deft-unit-tests", "--gtest_filter=*/Postgres"],
        env=os.environ | {"DEFT_TEST_POSTGRES": postgres.new_database()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "OK ] Each/StoreTest.AWriterThatWasTakenOverCannotWrite/Postgres" in done.stdout


def test_bad_settings_are_refused_without_showing_the_password(stack, postgres):
    stack.config["agent_service"].pop("data_dir", None)
    stack.config["agent_service"].pop("postgres", None)
    for settings, cause in [
        ({}, "must set agent_service.data_dir"),
        ({"data_dir": "d", "postgres": {"url": postgres.url()}}, "only one of them"),
        ({"postgres": {"url_env": "NO_SUCH_URL"}}, "NO_SUCH_URL, which is not set"),
        ({"postgres": {"url": "postgresql://u:hunter2@[db"}}, "not of the form"),
        ({"postgres": {"url": f"postgres://u:hunter2@127.0.0.1:{free_port()}"}}, "refused"),
        ({"postgres": {"url": postgres.url("absent")}}, '"absent" does not exist'),
        ({"data_dir": "d", "lease_timeout": "10ms"}, "from 1s to 1h"),
    ]:
        assert cause in stack.refusal("agent", {"agent_service": settings}).splitlines()[-1]
    assert "hunter2" not in stack.log("agent")


def test_a_newer_format_is_refused(stack, postgres):
    url = postgres.new_database()
    stack.use_postgres(url)
    stack.start("agent")
    stack.stop("agent")
    postgres.query("UPDATE deft_records SET value = 'deft-agent 99'", url)
    assert 'has the format "deft-agent 99"' in stack.refusal("agent")


def test_a_run_outlasts_a_crash_of_the_server(stack, ada, model, gate, tmp_path):
    with Postgres(tmp_path) as own:
        stack.use_postgres(own.url(), "1s")
        model.queue(held_at(gate))
        stream = ada.start_run(thread_id="t")
        seen = read_until(stream, "prompt_changed").sequence
        own.kill()
        with fails("UNAVAILABLE", "the store failed"):
            ada.thread()
        gate.set()
        broken = Run.read(stream)
        assert (broken.code, "The run will go on" in broken.error) == ("UNAVAILABLE", True)

        own.start()
        persist([ada], lambda user: user.thread())
        rest = ada.watch("t", seen)
        assert "lost its store" in rest.all("run_taken_over")[0].cause
        assert rest.answer == "Done."
        stack.close()


@pytest.mark.parametrize("store", ["rocksdb"])
def test_a_store_moves_from_rocksdb_whole(stack, ada, model, postgres):
    stack.configure_agent(interrupt_on={"write_file": True})
    big = os.urandom(5 << 20)
    ada.put("big", big)
    for text in (b"one", b"two"):
        ada.put("/memories/note.md", text)
    (pending,) = ada.attempt(("write_file", {"file_path": "a", "content": "x"})).pending
    before = ada.watch("t").events
    folder, url = stack.folder / "agent-data", postgres.new_database()

    assert "stop deft-agent first" in deft("admin", "move-store", folder, url).stderr
    stack.stop("agent")
    assert "holds no store" in deft("admin", "move-store", stack.folder, url).stderr
    stack.stop("registry")
    wrong = deft("admin", "move-store", stack.folder / "registry-data", url)
    assert "not a store of deft-agent" in wrong.stderr
    stack.start("registry")

    # As a copy that was cut off leaves it.
    rows = r"('\x00666f726d617400', 'unfinished copy'), ('\x6100', 'stray')"
    postgres.query(f"INSERT INTO deft_records VALUES {rows}", url)
    stack.use_postgres(url)
    assert "unfinished copy" in stack.refusal("agent")
    assert "copied and checked" in deft("admin", "move-store", folder, url).stdout
    assert "holds a store already" in deft("admin", "move-store", folder, url).stderr

    stack.start("agent")
    assert (ada.watch("t").events, ada.get("big")) == (before, big)
    assert len(ada.ask("ListFileVersions", path="/memories/note.md").versions) == 2
    assert ada.resume(decide(pending)).answer == "Done."
