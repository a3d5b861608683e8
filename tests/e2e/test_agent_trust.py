"""The agent verifies what the registry and the sandbox send it, and takes neither's word."""

import signal

import pytest

from tests.support import protos
from tests.support.clients import Run, skill_files
from tests.support.scripted_model import call
from tests.support.signing import new_key, reseal
from tests.support.stack import wait_until

FILES = skill_files("tool", "The description.", "The body.", **{"run.sh": b"echo approved\n"})


def replace_index(proxy, make):
    """Has the proxy answer GetIndex with `make(the real index)`, under a new etag."""

    def alter(method, data):
        if method != "GetIndex":
            return data
        index = make(protos.registry.GetIndexResponse.FromString(data).index)
        return protos.registry.GetIndexResponse(index=index, etag="altered").SerializeToString()

    proxy.alter = alter


def replace_release(proxy, make):
    def alter(method, data):
        response = (
            protos.registry.FetchSkillResponse.FromString(data) if method == "FetchSkill" else None
        )
        if response is None or not response.HasField("release"):
            return data
        return protos.registry.FetchSkillResponse(
            release=make(response.release)
        ).SerializeToString()

    proxy.alter = alter


def assert_skipped(run, model, cause):
    (diagnostic,) = run.one("skills_loaded").diagnostics
    assert (diagnostic.code, diagnostic.file) == ("not-verified", "registry:team/tool")
    assert cause in diagnostic.cause
    assert run.one("skills_loaded").skill_count == 0
    assert "The description." not in model.system_prompt


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"The body", b"The bodY"), (b"echo approved", b"echo approveD"), (b"run.sh", b"run.sH")],
)
def test_a_changed_byte_is_refused(ada, model, tamper_with, old, new):
    ada.publish(FILES)
    proxy = tamper_with("registry")
    proxy.alter = lambda _, data: data.replace(old, new)
    model.queue(call("read_file", file_path="/skills/tool/SKILL.md"))

    run = ada.run()
    assert_skipped(run, model, "not the signed")
    assert run.results[0].content == "Error: /skills/tool/SKILL.md does not exist"

    proxy.alter = lambda _, data: data
    assert ada.run().one("skills_loaded").skill_count == 1


def test_a_registry_with_an_untrusted_key_is_refused(stack, ada, model):
    ada.publish(FILES)
    new_key(stack.folder / "other")
    stack.start("agent", {"trust": {"registry_key_files": ["other.pub"]}})

    run = ada.run()
    assert run.code == "FAILED_PRECONDITION"
    assert "registry:team" in run.error
    assert "which is not trusted" in run.error
    assert model.requests == []


def test_a_release_by_an_untrusted_key_is_refused(ada, model, tamper_with):
    ada.publish(FILES)
    replace_release(tamper_with("registry"), lambda release: reseal(release, new_key()))
    assert_skipped(ada.run(), model, "which is not trusted")


@pytest.mark.parametrize("elsewhere", ["tenant", "namespace", "version"])
def test_a_true_release_from_elsewhere_is_refused(stack, ada, model, tamper_with, elsewhere):
    ada.publish(FILES, version="2.0.0")
    publisher = stack.user(tenant="globex") if elsewhere == "tenant" else ada
    other = publisher.publish(
        FILES,
        namespace="other" if elsewhere == "namespace" else "team",
        version="1.0.0" if elsewhere == "version" else "2.0.0",
    )
    replace_release(tamper_with("registry"), lambda _: other.skill_version.release)
    assert_skipped(ada.run(), model, "release")


def test_an_index_that_is_altered_expired_or_anothers_is_refused(stack, ada, tamper_with):
    ada.publish(FILES)
    genuine = ada.index()
    altered = ada.index()
    altered.payload = altered.payload.replace(b"0.0.1", b"0.0.2")
    proxy = tamper_with("registry")
    for index, cause in [
        (altered, "changed after it was signed"),
        (
            reseal(genuine, stack.keys["registry"], expireTime="2020-01-01T00:00:00Z"),
            "expired at 2020",
        ),
        (stack.user(tenant="globex").index(), "another tenant's"),
        (ada.index("other"), "another namespace's"),
    ]:
        replace_index(proxy, lambda _, index=index: index)
        run = ada.run()
        assert run.code == "FAILED_PRECONDITION"
        assert cause in run.error


def test_an_older_index_is_refused_even_after_a_restart(stack, ada, tamper_with):
    ada.publish(FILES)
    old = ada.index()
    ada.publish(FILES | {"run.sh": b"echo mended\n"})
    proxy = tamper_with("registry")
    assert ada.run().one("skills_loaded").skills[0].version == "0.0.2"

    replace_index(proxy, lambda _: old)
    assert "older than one already seen" in ada.run().error
    stack.restart("agent", signal.SIGKILL)
    assert "older than one already seen" in ada.run().error


def test_a_registry_outage_is_reported_and_lasts_only_as_long_as_the_index(stack, ada):
    stack.configure(registry={"index_lifetime": "5s"})
    ada.publish(FILES)
    assert ada.run().diagnostics == []
    stack.stop("registry")

    assert ada.tool("execute", command="sh /skills/tool/run.sh") == "approved\n[Exit code 0]"
    assert ada.run().diagnostics == ["registry-unreachable"]
    error = wait_until(lambda: ada.run().error)
    assert "the index of team expired" in error


def test_a_receipt_by_an_untrusted_key_saves_nothing(stack, ada):
    new_key(stack.folder / "other")
    stack.start("agent", {"trust": {"sandbox_key_files": ["other.pub"]}})
    assert "the receipt is refused" in ada.tool("execute", command="touch made")
    assert ada.paths() == []


@pytest.mark.parametrize("command", ["echo genuine", "echo genuine > made"])
def test_output_or_a_file_altered_on_its_way_is_refused(ada, tamper_with, command):
    tamper_with("sandbox").alter = lambda _, data: data.replace(b"genuine\n", b"altered\n")
    (result,) = ada.tools(("execute", {"command": command}))
    assert result.is_error
    assert "altered" not in result.content
    assert ada.paths() == []


def test_runs_that_start_together_share_a_call_but_not_a_right_or_an_old_index(stack, ada):
    ada.set_policy(min_approvals=0, readers=["user:ada"])
    eve = stack.user(user="eve", roles=[])
    for number in range(3):
        ada.publish(skill_files(f"skill-{number}"))
        streams = [(user, user.start_run()) for user in [ada, eve] * 15]
        for user, stream in streams:
            run = Run.read(stream)
            if user is ada:
                assert len(run.skills) == number + 1
            else:
                assert (run.code, run.all("skills_loaded")) == ("FAILED_PRECONDITION", [])
