"""Pausing for a person, and what each of their decisions does."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clients import decide
from tests.support.scripted_model import call

pytestmark = pytest.mark.each_store


def write(path, content="x"):
    return ("write_file", {"file_path": path, "content": content})


def edit_to(pending, made):
    return decide(pending, "edit", tool=made[0], arguments=json.dumps(made[1]))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_one_pause_holds_a_whole_reply_and_each_decision_outlasts_a_restart(stack, ada, model, how):
    stack.configure_agent(interrupt_on={"write_file": {"description": "Check the path."}})
    run = ada.attempt(
        write("a"), write("b"), write("c"), write("d"), ("execute", {"command": "touch e"})
    )
    a, b, c, d = run.pending
    assert (list(a.needs), a.description, ada.paths()) == (
        ["call write_file"],
        "Check the path.",
        [],
    )

    stack.restart("agent", how)
    assert list(ada.ask("GetThread", thread_id="t").pending_calls) == run.pending
    assert ada.watch("t").events == run.events
    assert "which is paused: resume it" in ada.run(thread_id="t").error
    resumed = ada.resume(
        decide(d, "respond", message="I did it."),
        decide(a),
        edit_to(b, write("b2")),
        decide(c, "reject", message="Not there."),
    )

    assert (resumed.kinds[0], resumed.one("run_finished").steps) == ("run_resumed", 2)
    assert ada.paths() == ["/workspace/a", "/workspace/b2", "/workspace/e"]
    reply, *results = model.last["messages"][2:]
    assert json.loads(reply["tool_calls"][1]["function"]["arguments"])["file_path"] == "b"
    assert [result["content"] for result in results] == [
        "Wrote 1 byte to /workspace/a.",
        "[Before it ran, the user changed this call to write_file "
        '{"file_path": "b2", "content": "x"}]\nWrote 1 byte to /workspace/b2.',
        "Error: the user rejected this call, and it did not run: Not there.",
        "I did it.",
        "[Exit code 0]",
    ]
    assert ada.watch("t").events == run.events + resumed.events


def test_a_wrong_answer_is_refused_and_the_run_stays_paused(stack, ada):
    stack.configure_agent(interrupt_on={"write_file": {"allowed_decisions": ["approve", "edit"]}})
    ada.put("x", b"")
    assert "is not paused" in ada.resume().error
    a, b = ada.attempt(write("a"), write("b")).pending
    for decisions, cause in [
        ([decide(a)], "needs one decision, and has 0"),
        ([decide(a), decide(a), decide(b)], "needs one decision, and has 2"),
        ([decide(a), decide(b, "reject")], "must be approve or edit"),
        ([decide(a), {"call_id": b.call_id}], "must be approve or edit"),
        ([decide(a), decide(b), {"call_id": "other"}], 'no call "other" is waiting'),
        ([decide(a), decide(b, "edit", arguments="[]")], "must be a JSON object"),
        ([decide(a), decide(b, arguments="{}")], "only an edit takes arguments"),
    ]:
        refused = ada.resume(*decisions)
        assert (refused.code, cause in refused.error) == ("INVALID_ARGUMENT", True), refused.error
    assert "is paused at event" in ada.resume(decide(a), decide(b), paused_sequence=1).error
    assert stack.user(user="bob").resume(decide(a), decide(b)).code == "NOT_FOUND"
    assert ada.resume(decide(a), decide(b)).answer == "Done."


def test_of_racing_answers_one_counts(stack, ada):
    stack.configure_agent(interrupt_on={"execute": True})
    (pending,) = ada.attempt(("execute", {"command": "echo once >> log"})).pending
    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(lambda _: ada.resume(decide(pending)).code, range(8)))
    assert (sorted(codes), ada.get("log")) == (["FAILED_PRECONDITION"] * 7 + ["OK"], b"once\n")


def test_an_edited_call_is_checked_like_any_other(stack, ada):
    stack.configure_agent(
        interrupt_on={"write_file": True, "execute": True},
        permissions=[
            {"operations": ["write"], "paths": ["/workspace/no"], "mode": "deny"},
            {"operations": ["write"], "paths": ["/workspace/ask"], "mode": "interrupt"},
        ],
    )
    first, second, third = ada.attempt(write("a"), write("b"), write("c")).pending
    again = ada.resume(
        edit_to(first, write("no")),
        edit_to(second, write("ask")),
        edit_to(third, ("execute", {"command": "touch c"})),
    )
    assert [list(each.needs) for each in again.pending] == [
        ["write /workspace/ask"],
        ["call execute"],
    ]

    told = ada.resume(*(decide(each) for each in again.pending)).told
    assert sum("may not write /workspace/no" in content for content in told) == 1
    assert ada.paths() == ["/workspace/ask", "/workspace/c"]


@pytest.mark.parametrize("entry", [False, {"when": {"content": "^never$"}}])
def test_an_entry_for_a_tool_does_not_lift_the_pause_of_a_rule(stack, ada, entry):
    stack.configure_agent(
        interrupt_on={"write_file": entry},
        permissions=[{"operations": ["write"], "paths": ["/workspace/ask"], "mode": "interrupt"}],
    )
    assert "Wrote" in ada.tool("write_file", file_path="free", content="")
    assert list(ada.attempt(write("ask")).pending[0].needs) == ["write /workspace/ask"]


def test_a_condition_picks_calls_and_a_misspelled_one_picks_all(stack, ada):
    stack.configure_agent(
        interrupt_on={"execute": {"when": {"command": r"\brm\b"}}, "ls": {"when": {"pth": "x"}}}
    )
    run = ada.attempt(
        ("execute", {"command": "echo farm"}), ("execute", {"command": "ls; rm a"}), ("ls", {})
    )
    assert [each.arguments for each in run.pending] == ['{"command": "ls; rm a"}', "{}"]


def test_a_condition_holds_however_a_value_is_spelled(stack, ada):
    stack.configure_agent(
        interrupt_on={
            "execute": {"when": {"timeout": r"^\d\d"}},
            "write_file": {"when": {"file_path": "^/workspace/prod/"}},
        }
    )
    timed = [
        ("execute", f'{{"command": "true", "timeout": {number}}}')
        for number in ("90.0", "9e1", "1e30", "14.99")
    ]
    assert (
        len(ada.attempt(*timed, write("prod/a"), write("//workspace/./prod/a"), write("a")).pending)
        == 6
    )


def test_cancelling_ends_a_paused_run_and_the_thread_goes_on(stack, ada, model):
    stack.configure_agent(interrupt_on={"write_file": True})
    run = ada.attempt(write("a"))
    assert ada.cancel()
    end = ada.watch("t", after=len(run.events))
    assert (end.kinds, end.one("run_finished").state) == (["tool_result", "run_finished"], 3)
    assert "is not paused" in ada.resume(decide(run.pending[0])).error
    assert (ada.run(thread_id="t").answer, ada.paths()) == ("Done.", [])


def test_a_retried_request_streams_through_a_pause_that_was_answered(stack, ada, model):
    stack.configure_agent(interrupt_on={"ls": True})
    model.queue(call("ls"))
    paused = ada.run(thread_id="t", request_id="r")
    assert ada.run(thread_id="t", request_id="r").events == paused.events
    rest = ada.resume(decide(paused.pending[0]))
    assert ada.run(thread_id="t", request_id="r").events == paused.events + rest.events
