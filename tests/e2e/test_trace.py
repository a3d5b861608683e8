"""`deft trace`, and the calls behind it. The model is a scripted test double."""

import base64
import json
import os
import subprocess
from html.parser import HTMLParser

import pytest

from tests.support.clients import Run, decide, fails, skill_files
from tests.support.scripted_model import call, calls, error, held_at, say, with_usage
from tests.support.signing import digest
from tests.support.stack import wait_until

HOSTILE = (
    """</p></details><script>document.title=1</script><img src=x onerror="document.title=1">"""
)
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def trace(user, run="t"):
    result = user.deft("trace", run, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def of_kind(parent, kind):
    return [span for span in parent.get("spans") or parent["children"] if span["kind"] == kind]


def requests_of(user, run, count):
    streams = (
        user.ask("GetModelRequest", run_or_thread_id=run, step=step) for step in range(1, count + 1)
    )
    return [b"".join(part.data for part in stream) for stream in streams]


@pytest.fixture
def run(stack, ada, model):
    stack.configure_agent(skills=["registry:team", "registry:empty"])
    ada.publish(skill_files("report", **{"notes.md": b"PRIVATE notes"}))
    model.queue(
        error(500, "Overloaded"),
        with_usage(call("read_file", file_path="/skills/report/SKILL.md"), 100, 10),
        with_usage(
            call("task", description="Read the notes.", subagent_type="general-purpose"), 200, 20
        ),
        with_usage(call("read_file", file_path="/skills/report/notes.md"), 30, 3),
        with_usage(say("I have read them."), 40, 4),
        with_usage(
            calls(
                ("execute", {"command": "cat >a.csv <<END\nPRIVATE row\nEND\ncat a.csv; exit 3"}),
                ("write_file", {"file_path": "b.txt", "content": "PRIVATE text"}),
                ("read_file", {"file_path": HOSTILE}),
            ),
            300,
            30,
        ),
        with_usage(say(f"{HOSTILE}\x1b[2J\nforged line\u202e"), 400, 40),
    )
    return ada.run(f"{HOSTILE} Use ghp_{'a1' * 20}", thread_id="t")


def test_a_trace_tells_what_was_loaded_read_run_and_spent(ada, run):
    found = trace(ada, run.events[0].run_id)
    assert (found["state"], found["model_calls"], found["tool_calls"]) == ("completed", 6, 6)
    assert (found["usage"]["input_tokens"], found["usage"]["output_tokens"]) == ("1070", "107")
    loaded = of_kind(found, "skills")[0]["skills"]
    assert [(skill["name"], skill["source"]) for skill in loaded["skills"]] == [
        ("report", "registry:team")
    ]
    assert (len(loaded["diagnostics"]), loaded["diagnostics_omitted"]) == (1, 0)
    assert of_kind(found, "activation")[0]["activated"]["name"] == "report"
    assert "Overloaded" in of_kind(found, "retry")[0]["error"]
    assert [span["step"] for span in of_kind(found, "model")] == [1, 2, 5, 6]

    _, task, command, _, missing = of_kind(found, "tool")
    assert [span["step"] for span in of_kind(task, "model")] == [3, 4]
    assert of_kind(task, "tool")[0]["file_read"]["digest"] == digest(b"PRIVATE notes")
    outcome = command["receipt"]["outcome"]
    assert (outcome["exit_code"], outcome["stdout_digest"]) == (3, digest(b"PRIVATE row\n"))
    assert missing["error"]

    shown = ada.deft("trace", "t").stdout
    for fact in ("1 loaded, 1 diagnostic, 0 omitted", "exit code 3", "1070 tokens in, 107 out"):
        assert fact in shown
    assert "| forged line<U+202E>" in shown
    assert "\x1b" not in shown


def test_no_trace_or_log_holds_a_files_content_or_a_credential(stack, ada, run, tmp_path):
    assert ada.deft("trace", "t", "--html", cwd=tmp_path).stdout == "t.html\n"
    texts = [
        (tmp_path / "t.html").read_text(),
        json.dumps(trace(ada)),
        ada.deft("trace", "t").stdout,
    ]
    assert all("ghp_a1****" in text for text in texts)
    for text in [*texts, *map(stack.log, stack.processes)]:
        assert "PRIVATE" not in text
        assert "a1a1" not in text


class Dom(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts, self.depth = set(), set(), {}, 0
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}
        self.depth += tag == "details"

    def handle_endtag(self, tag):
        self.depth -= tag == "details"

    def handle_data(self, data):
        self.texts[data] = self.depth


def test_in_chromium_text_stays_text_and_subagents_are_nested(ada, run, tmp_path):
    page = tmp_path / "trace.html"
    ada.deft("trace", "t", "--html", page)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += [
        f"--user-data-dir={tmp_path}/profile",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    dumped = subprocess.run(
        ["chromium", *flags, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        check=True,
    )
    dom = Dom(dumped.stdout)
    assert not dom.tags & {"script", "img", "link", "iframe"}
    assert not dom.attributes & {"src", "href", "onerror"}
    assert sum(HOSTILE in text for text in dom.texts) >= 3
    assert (dom.texts[run.events[0].run_id], dom.texts["I have read them."]) == (0, 2)


def test_the_exact_request_of_each_step_outlasts_a_new_configuration(stack, ada, model, run):
    sent = [received.body for received in model.received[1:]]
    stack.configure_model(model="another", temperature=0.5)
    stack.configure_agent(instructions="Something else.", exclude_tools=["grep"])
    stack.restart("agent")
    ada.run(thread_id="t")
    run_id = run.events[0].run_id
    assert requests_of(ada, run_id, 6) == sent
    assert ada.deft("trace", "t", "--request", "1", text=False).stdout == model.received[-1].body
    assert "the run has 6" in ada.deft("trace", run_id, "--request", "7").stderr


def test_requests_are_exact_with_images_memory_summaries_forks_and_pauses(stack, ada, model):
    stack.configure_model(images=True)
    stack.configure_agent(
        memory=["/memories/AGENTS.md"],
        tools=["compact_conversation"],
        interrupt_on={"ls": True},
        subagents={"twin": {"description": "A copy.", "fork": True}},
    )
    ada.put("a.png", PNG)
    ada.put("/memories/AGENTS.md", b"Be brief.")
    model.queue(
        call("read_file", file_path="a.png"),
        call("task", description="Look.", subagent_type="twin"),
        say("Seen."),
        call("ls", path="/"),
        call("compact_conversation"),
        say("The summary."),
    )
    (pending,) = ada.run("Go. " * 500, thread_id="t").pending
    assert trace(ada)["state"] == "paused"
    assert ada.resume(decide(pending)).all("context_summarized")
    steps = [received.body for received in model.received if b'"tools"' in received.body]
    assert requests_of(ada, "t", 6) == steps
    assert of_kind(trace(ada), "pause")[0]["facts"] == [f"approve {pending.call_id}"]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "openai_responses"])
def test_a_step_that_fails_has_its_error_and_its_request(stack, ada, model, provider):
    stack.configure_model(provider=provider)
    stack.configure_agent(memory=["/memories/AGENTS.md"])
    model.queue(error(400, "No such model"))
    ada.run(thread_id="t")
    found = trace(ada)
    assert found["state"] == "failed"
    assert "No such model" in of_kind(found, "model")[0]["error"]
    assert requests_of(ada, "t", 1) == [model.received[0].body]


def test_a_run_is_its_owners_alone_and_goes_with_its_thread(stack, ada):
    first, second = ada.run(thread_id="t"), ada.run(thread_id="t")
    run_id, events, token = first.events[0].run_id, [], ""
    while token or not events:
        page = ada.ask("ListRunEvents", run_or_thread_id=run_id, page_size=2, page_token=token)
        events, token = [*events, *page.events], page.next_page_token
    assert events == first.events
    assert trace(ada)["run_id"] == second.events[0].run_id

    for user in (stack.user(user="bob"), stack.user(tenant="globex"), ada):
        if user is ada:
            ada.ask("DeleteThread", thread_id="t")
            ada.run(thread_id="t")
        with fails("NOT_FOUND"):
            user.ask("ListRunEvents", run_or_thread_id=run_id)
        with fails("NOT_FOUND"):
            requests_of(user, run_id, 1)


def test_a_step_that_is_cancelled_is_in_the_trace(ada, model, gate):
    model.queue(held_at(gate))
    stream = ada.start_run(thread_id="t")
    wait_until(lambda: model.received)
    assert trace(ada)["state"] == "running"
    ada.cancel()
    Run.read(stream)
    assert (trace(ada)["state"], trace(ada)["model_calls"]) == ("cancelled", 1)
    assert requests_of(ada, "t", 1) == [model.received[0].body]


def test_credentials_and_further_lines_in_arguments_are_left_out(ada):
    ada.tools(
        ("run_skill_script", {"args": ["--api-key", "abcdef0123456789", "a\nPRIVATE"]}),
        ("execute", {"command": "true -u bob:hunter2hunter2; KEY_TOKEN=abcdef0123456789"}),
    )
    shown = ada.deft("trace", "t").stdout
    assert "with --api***" in shown
    assert not [secret for secret in ("abcdef0123", "hunter2", "PRIVATE") if secret in shown]
