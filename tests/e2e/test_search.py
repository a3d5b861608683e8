"""A library too large for the prompt: the shortlist, `search_skills` and `deft skill search`."""

import json
import random
import re

import pytest

from tests.support.clients import decide, fails, skill_files, version_id
from tests.support.embeddings_double import embed
from tests.support.scripted_model import ScriptedModel, call, error, serving, tool_names

SKILLS = {
    "billing": ("Prepares an invoice for a customer.", "Add the VAT number."),
    "retouch": ("Crops and sharpens a photo.", "Keep the EXIF data."),
    "travel": ("Books a flight.", "Ask for the passport's expiry."),
    "hetong": ("审查合同并指出风险。", "注意违约金条款。"),
}


def names_in(text):
    return re.findall(r'<skill name="([^"]+)"', text)


def search(user, query, **request):
    return [m.name for m in user.registry_call("SearchSkills", query=query, **request).matches]


@pytest.fixture
def library(stack, ada):
    """Publishes 24 skills, of which the prompt has room for about five."""

    def publish():
        for name, (description, body) in SKILLS.items():
            ada.publish(skill_files(name, description, body))
        for number in range(20):
            ada.publish(skill_files(f"a{number:02}", f"Handles chore{number}.", "Nothing more."))

    stack.configure_agent(catalog_tokens=220)
    return publish


@pytest.fixture
def embedder(stack):
    with serving(ScriptedModel(embed)) as server:
        settings = {"base_url": server.base_url, "model": "test-double", "query_prefix": "q: "}
        stack.configure(search={"embeddings": settings})
        yield server
        stack.close()


def test_the_prompt_lists_the_best_matches_and_counts_the_rest(ada, model, library):
    library()
    for message, best in [
        ("Please book me some flights", "travel"),
        ("My passport runs out soon", "travel"),  # Only its body says so.
        ("这份合同有什么风险？", "hetong"),  # noqa: RUF001
        ("违约金太高了", "hetong"),
        ("".join(map(chr, range(0x6000, 0x6180))) + "请审查合同", "hetong"),
        ("x " * 5000 + "Sharpen it.", "retouch"),
    ]:
        run = ada.run(message)
        listed = names_in(model.system_prompt)
        assert (listed[0], run.skills, search(ada, message)[0]) == (best, listed, best)
        assert run.one("skills_loaded").unlisted_count == 24 - len(listed) > 0
        assert f"{24 - len(listed)} more skills not listed" in model.system_prompt
        assert "search_skills" in tool_names(model.last)


def test_neither_warnings_nor_one_long_skill_crowd_the_list(stack, ada, model):
    stack.configure_agent(catalog_tokens=250)
    ada.publish(skill_files("long", "Zebra. " * 140))
    for number in range(30):
        ada.publish(skill_files(f"s{number}", frontmatter="odd-key: 1\n"))
    run = ada.run("zebra")
    assert (run.skills[0], run.diagnostics[:2]) == ("s0", ["catalog-cut", "unknown-key"])
    assert len(model.system_prompt.partition("## Skills")[2].partition("</skills>")[0]) < 4 * 250
    assert "odd-key" not in model.system_prompt


def test_a_library_that_fits_has_no_search_tool(ada, model):
    ada.publish(skill_files("pdf"))
    assert ada.run().one("skills_loaded").unlisted_count == 0
    assert "search_skills" not in tool_names(model.last)


def test_the_tool_the_rpc_and_the_command_rank_alike(ada, library):
    library()
    words = ["invoice", "photo", "flight", "VAT", "passport", "chore3", "chore11", "合同", "data"]
    generator = random.Random(1)
    for _ in range(10):
        query = " ".join(generator.sample(words, 4))
        printed = ada.deft("skill", "search", query, "--json").stdout.splitlines()
        ranked = search(ada, query)
        assert len(ranked) >= 2
        assert names_in(ada.tool("search_skills", query=query)) == ranked
        assert [json.loads(line)["name"] for line in printed] == ranked


def test_a_skill_that_was_not_listed_can_be_found_and_used(ada, model, library):
    library()
    model.queue(
        call("search_skills", query="crop a photo", limit=1),
        call("read_file", file_path="/skills/retouch/SKILL.md"),
    )
    run = ada.run("Hello")
    assert "retouch" not in run.skills
    assert 'path="/skills/retouch/SKILL.md"' in run.results[0].content
    assert run.one("skill_activated").skill.name == "retouch"
    assert len({request["messages"][0]["content"] for request in model.requests}) == 1


def test_the_list_outlasts_a_pause_a_release_and_a_restart(stack, ada, model, library):
    stack.configure_agent(interrupt_on={"ls": True})
    library()
    (pending,) = ada.attempt(("ls", {"path": "/"}), message="An invoice, please").pending
    before = model.system_prompt
    ada.publish(skill_files("invoice", "Invoice, invoice, invoice."))
    stack.restart("agent")
    assert ada.resume(decide(pending)).answer == "Done."
    assert model.system_prompt == before
    assert ada.run("An invoice, please", thread_id="t").skills[0] == "invoice"


def test_a_thread_keeps_its_list_until_the_subject_changes(ada, library):
    library()
    first = ada.run("Book a flight", thread_id="t").skills
    assert ada.run("And the one after?", thread_id="t").skills == first
    assert ada.run("Now crop my photo", thread_id="t").skills[0] == "retouch"


def test_a_search_finds_only_what_its_caller_may_use(stack, ada, library):
    library()
    hidden = "disable-model-invocation: true\n"
    ada.publish(skill_files("pinned-only", "For a secret invoice.", frontmatter=hidden))
    ada.publish(skill_files("payroll", "Pays an invoice."), "finance")
    ada.registry_call("SetPolicy", namespace="finance", policy={"readers": ["user:ada"]})
    bob = stack.user(user="bob", roles=[])

    assert names_in(bob.tool("search_skills", query="invoice")) == ["billing"]
    assert "payroll" in search(ada, "invoice")
    assert "payroll" not in search(bob, "invoice")
    with fails("PERMISSION_DENIED"):
        search(bob, "invoice", namespaces=["finance"])
    assert search(stack.user("other"), "invoice") == []

    ada.registry_call("RevokeSkill", id=version_id("billing", "0.0.1"), reason="Wrong.")
    assert "billing" not in search(bob, "invoice")
    assert "No skill has" in ada.tool("search_skills", query="invoice")


def test_a_query_is_only_words(ada, library):
    library()
    for query in ('"invoice', "invoice* NOT (", "name:invoice", "invoice\0'; --", "{invoice}^"):
        assert search(ada, query) == ["billing"]
    assert search(ada, "?! the") == []
    assert "No match among 24 skills" in ada.deft("skill", "search", "zebra").stderr
    with fails("INVALID_ARGUMENT", "empty"):
        search(ada, " ")
    assert "limit must be" in ada.tool("search_skills", query="x", limit=0)


def test_embeddings_find_a_skill_that_shares_no_word(ada, library, embedder):
    library()
    assert search(ada, "fix this picture")[0] == "retouch"
    assert search(ada, "chore7")[0] == "a07"  # Words still count.
    run = ada.run("I need a plane")
    assert (run.skills[0], run.warnings) == ("travel", [])
    assert embedder.last == {"model": "test-double", "input": ["q: I need a plane"]}

    embedder.received.clear()
    ada.publish(skill_files("new", "A new one."))
    ada.run("I need a plane")
    assert [len(request["input"]) for request in embedder.requests] == [1, 1]


@pytest.mark.parametrize("reply", [error(503, "down"), error(200, "no data")])
def test_without_its_endpoint_a_search_goes_by_words_and_says_so(ada, library, embedder, reply):
    library()
    embedder.otherwise = reply
    run = ada.run("Book a flight")
    assert (run.skills[0], run.warnings) == ("travel", ["embeddings-unavailable"])
    result = ada.deft("skill", "search", "flight")
    assert "team/travel" in result.stdout
    assert "by words alone: the embeddings endpoint failed" in result.stderr
    assert "Check search.embeddings" in ada.deft("doctor", "--skip-host").stdout


def test_a_text_that_the_endpoint_finds_too_long_is_sent_shorter(ada, library, embedder):
    library()
    ada.publish(skill_files("long", "A bill.", "word " * 2000))
    embedder.otherwise = lambda request: (
        error(500, "too long") if max(map(len, request["input"])) > 500 else embed(request)
    )
    assert ada.registry_call("SearchSkills", query="picture").embeddings_failure == ""


@pytest.mark.parametrize("service", ["agent", "registry"])
def test_a_bad_endpoint_is_refused_at_start_up(stack, service):
    changes = {"search": {"embeddings": {"base_url": "http://127.0.0.1:1/v1"}}}
    assert "search.embeddings: model is not set" in stack.refusal(service, changes)
