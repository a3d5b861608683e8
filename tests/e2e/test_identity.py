"""Identity comes from the token, and tenants and users share nothing but `system`."""

import time

import jwt
import pytest

from tests.support import protos
from tests.support.clients import User, fails, skill_files
from tests.support.signing import new_key


def test_a_bad_token_is_refused_with_the_cause(stack):
    claims = jwt.decode(stack.token(), options={"verify_signature": False})
    for token, cause in [
        ("nonsense", "not a JWT"),
        (stack.token(key=new_key()), "trusted issuer"),
        (stack.token(iss="someone-else"), "trusted issuer"),
        (jwt.encode(claims, None, "none"), "trusted issuer"),
        (stack.token(aud="another-product"), "audience"),
        (stack.token(exp=int(time.time()) - 1), "expired"),
        (stack.token(exp=None), "no expiry"),
        (stack.token(nbf=int(time.time()) + 3000), "not valid yet"),
        (stack.token(tenant=None), "tenant"),
        (stack.token(user="a\nb"), "user"),
    ]:
        with fails("UNAUTHENTICATED", cause):
            User(stack, token).skill_names()
    assert User(stack, stack.token(aud=["other", "deft"])).skill_names() == []


def test_the_agents_tokens_are_good_for_one_service_each(stack):
    as_agent = stack.user(roles=(), key=stack.keys["agent"], iss="deft-agent", aud="deft-sandbox")
    assert as_agent.execute("echo hi").stdout == b"hi\n"
    with fails("UNAUTHENTICATED", "audience"):
        as_agent.skill_names()
    assert as_agent.run().code == "UNAUTHENTICATED"
    with fails("UNAUTHENTICATED"):
        stack.user(roles=(), iss="deft-agent", aud="deft-sandbox").execute("echo hi")


def test_with_no_role_a_user_runs_agents_and_reads_skills_and_no_more(stack, ada):
    ada.publish(skill_files("pdf"))
    plain = stack.user(user="bob", roles=())
    assert plain.skill_names() == ["team/pdf"]
    assert plain.tool("execute", command="ls /skills") == "pdf\n[Exit code 0]"
    with fails("PERMISSION_DENIED", "takes the role publisher"):
        plain.publish(skill_files("csv"))
    with fails("PERMISSION_DENIED", "takes the role executor"):
        plain.execute("true")
    with fails("PERMISSION_DENIED", "takes the role platform-admin"):
        stack.user(roles=["publisher"]).publish(skill_files("csv"), "system")


def test_two_tenants_never_see_each_others_skills(stack, ada, model):
    stack.configure_agent(skills=["registry:system", "registry:team"])
    globex = stack.user(tenant="globex")
    ada.publish(skill_files("shared"), "system")
    ada.publish(skill_files("private", "Acme's own."))
    ada.publish(skill_files("pdf", note=b"acme"))
    globex.publish(skill_files("pdf", note=b"globex"))
    look = "ls /skills; cat /skills/pdf/note"

    assert ada.tool("execute", command=look) == "pdf\nprivate\nshared\nacme\n[Exit code 0]"
    model.received.clear()
    assert globex.tool("execute", command=look) == "pdf\nshared\nglobex\n[Exit code 0]"
    assert "globex" in globex.tool("read_file", file_path="/skills/pdf/note")
    assert not any(b"Acme's own" in received.body for received in model.received)

    assert globex.skill_names() == ["team/pdf", "system/shared"]
    assert b"private" not in globex.index().payload
    named = {"namespace": "team", "name": "private"}
    with fails("NOT_FOUND"):
        globex.registry.GetSkill(protos.registry.GetSkillRequest(**named))
    with fails("NOT_FOUND"):
        globex.registry.ResolveSkill(protos.registry.ResolveSkillRequest(**named))
    with fails("NOT_FOUND"):
        list(
            globex.registry.FetchSkill(protos.registry.FetchSkillRequest(**named, version="0.0.1"))
        )


@pytest.mark.parametrize("who", [{"tenant": "globex"}, {"user": "bob"}], ids=["tenant", "user"])
def test_nobody_else_sees_a_users_threads_or_files(stack, ada, model, who):
    ada.put("plan.md", b"the secret")
    ada.put("/memories/note.md", b"the secret")
    ada.run("the secret", thread_id="t", request_id="r")
    other = stack.user(**who)

    assert list(other.agent.ListThreads(protos.agent.ListThreadsRequest()).threads) == []
    assert other.watch("t").code == "NOT_FOUND"
    for attempt in (
        lambda: other.agent.GetThread(protos.agent.GetThreadRequest(thread_id="t")),
        lambda: other.agent.CancelRun(protos.agent.CancelRunRequest(thread_id="t")),
        lambda: other.get("plan.md"),
        lambda: other.get("/memories/note.md", thread_id=""),
        other.paths,
    ):
        with fails("NOT_FOUND"):
            attempt()

    model.received.clear()
    assert other.run("Go.", thread_id="t", request_id="r").events[0].sequence == 1
    assert other.tool("grep", pattern="secret") == "[No matches.]"
    assert other.tool("execute", command="ls") == "[Exit code 0]"
    assert not any(b"the secret" in received.body for received in model.received)
