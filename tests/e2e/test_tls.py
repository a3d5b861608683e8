"""TLS and mutual TLS: to each service, between them, and with files that change while they run."""

import contextlib
import json
import subprocess
from pathlib import Path

import grpc
import pytest
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.certificates import Authority, Credentials, Mount
from tests.support.clients import Run, User, fails, read_until, skill_files
from tests.support.issuer import rsa_key
from tests.support.scripted_model import held_at
from tests.support.stack import SECTIONS, deft, wait_until

TESTED = skill_files("pdf", **{"tests/run.sh": b"true"})


@pytest.fixture
def authority():
    return Authority()


@pytest.fixture
def files(public_folder, authority):
    """The sandbox reads them after it has given up root."""
    return Mount(public_folder / "tls", authority.issue())


def serve(stack, files, mutual=True, **endpoint):
    """Starts all three. Each presents the same certificate, as a server and as a client."""
    server = files.presenting | ({"tls_client_ca_file": files.ca} if mutual else {})
    endpoint = {"tls_ca_file": files.ca} | (files.presenting if mutual else {}) | endpoint
    stack.configure(**{section: {"server": server} for section in SECTIONS.values()})

    def peer(service):
        return {service: {"address": stack.address(service), **endpoint}}

    stack.configure(registry=peer("sandbox"))
    stack.configure(agent_service=peer("sandbox") | peer("registry"))
    return peer("sandbox") | peer("registry") | peer("agent")


def connect(address, credentials, name=None):
    """A connection that no other channel shares."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    options += [("grpc.ssl_target_name_override", name)] if name else []
    if credentials is None:
        return grpc.insecure_channel(address, options)
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*credentials), options)


def admitting(stack, credentials):
    """The running services with which a new connection can be made."""
    found = set()
    for service in stack.processes:
        with contextlib.suppress(grpc.RpcError), connect(stack.address(service), credentials) as to:
            health_pb2_grpc.HealthStub(to).Check(health_pb2.HealthCheckRequest())
            found.add(service)
    return found


class Secured:
    """Stands for the stack in a User, with channels over TLS."""

    def __init__(self, stack, credentials, name=None):
        self.model = stack.model
        self.channel = {s: connect(stack.address(s), credentials, name) for s in SECTIONS}.get


def user(stack, credentials, name=None):
    return User(Secured(stack, credentials, name), stack.token())


def use_every_link(ada, files=TESTED):
    assert ada.publish(files).skill_version.gate.tests.passed
    assert ada.tool("execute", command="ls /skills/pdf", thread_id="").startswith("SKILL.md\n")
    assert ada.execute("echo hi").stdout == b"hi\n"


def command_line(stack, endpoints, *arguments):
    client = endpoints | {"token": stack.token(), "trust": stack.config["trust"]}
    (stack.folder / "client.yaml").write_text(yaml.safe_dump(client))
    return deft(*arguments, env={"DEFT_DIR": str(stack.folder), "DEFT_TOKEN": ""})


@pytest.mark.parametrize("mutual", [False, True], ids=["tls", "mtls"])
def test_every_link_and_every_client_works_over_tls(stack, authority, files, mutual):
    endpoints = serve(stack, files, mutual)
    use_every_link(user(stack, authority.issue() if mutual else Credentials(authority.root)))

    for arguments, output in [
        (("run", "Go."), "Done."),
        (("skill", "list"), "team/pdf"),
        (("exec", "--skill", "team/pdf", "--", "ls", "/skills"), "pdf"),
    ]:
        result = command_line(stack, endpoints, *arguments)
        assert (result.returncode, output in result.stdout) == (0, True), result.stderr

    flags = ["-cacert", files.ca, *(["-cert", files.certificate, "-key", files.key] * mutual)]
    for service in SECTIONS:
        command = ["grpcurl", *flags, stack.address(service), "grpc.health.v1.Health/Check"]
        assert json.loads(subprocess.check_output(command)) == {"status": "SERVING"}
    assert admitting(stack, None) == set()


def test_a_client_needs_both_a_certificate_of_the_authority_and_a_token(stack, authority, files):
    endpoints = serve(stack, files)
    for name, credentials, admitted in [
        ("good", authority.issue("client.test"), True),
        ("by an intermediate", Authority(authority).issue(key=rsa_key()), True),
        ("none", Credentials(authority.root), False),
        ("another authority's", Authority().issue()._replace(ca=authority.root), False),
        ("expired", authority.issue(days=-1), False),
    ]:
        assert admitting(stack, credentials) == (set(SECTIONS) if admitted else set()), name
    with fails("UNAUTHENTICATED", "Bearer"):
        User(Secured(stack, authority.issue()), "").skill_names()

    bare = {"address": stack.address("registry"), "tls_ca_file": files.ca}
    result = command_line(stack, endpoints | {"registry": bare}, "skill", "list")
    assert (result.returncode, stack.address("registry") in result.stderr) == (1, True), result


def test_a_service_is_known_by_tls_server_name(stack, authority, files):
    files.replace(Authority(authority).issue("deft.test", key=rsa_key()))
    endpoints = serve(stack, files, tls_server_name="deft.test")
    use_every_link(user(stack, authority.issue(), "deft.test"))
    assert "team/pdf" in command_line(stack, endpoints, "skill", "list").stdout


@pytest.mark.parametrize("target", ["dns:///{0}", "ipv4:{0},{0}"])
def test_any_grpc_target_works_over_tls(stack, files, target):
    stack.configure(sandbox={"server": files.presenting})
    sandbox = {"address": target.format(stack.address("sandbox")), "tls_ca_file": files.ca}
    stack.configure(agent_service={"sandbox": sandbox | {"retry_timeout": "1s"}})
    assert stack.user().tool("execute", command="echo hi") == "hi\n[Exit code 0]"
    result = command_line(stack, {"sandbox": sandbox}, "exec", "--", "echo", "hi")
    assert result.stdout == "hi\n", result.stderr


@pytest.mark.parametrize("fault", ["name", "server_name", "authority", "expired"])
def test_a_client_refuses_a_service_with_the_wrong_certificate(stack, authority, files, fault):
    wrong = {
        "name": authority.issue("other.test"),
        "authority": Authority().issue()._replace(ca=authority.root),
        "expired": authority.issue(days=-1),
    }
    files.replace(wrong.get(fault, files.credentials))
    stack.configure(registry={"server": files.presenting})
    registry = {"address": stack.address("registry"), "tls_ca_file": files.ca}
    registry |= {"tls_server_name": "other.test"} if fault == "server_name" else {}
    stack.configure(agent_service={"registry": registry | {"retry_timeout": "10ms"}})

    run = stack.user().run()
    assert (run.code, "registry" in run.error) == ("UNAVAILABLE", True), run.error
    result = command_line(stack, {"registry": registry}, "skill", "list")
    cause = "Hostname Verification" if "name" in fault else "certificate verify failed"
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


def test_certificates_and_authorities_are_replaced_while_a_stream_stays_open(
    stack, model, gate, files
):
    serve(stack, files)
    old, new = files.credentials, Authority().issue()
    ada = user(stack, old)
    use_every_link(ada)
    model.queue(held_at(gate))
    stream = ada.start_run()
    next(response for response in stream if response.HasField("delta"))

    files.replace(new)
    wait_until(lambda: admitting(stack, new) == set(SECTIONS))
    assert admitting(stack, old._replace(ca=new.ca)) == set()
    assert admitting(stack, new._replace(ca=old.ca)) == set()
    gate.set()
    assert read_until(stream, "assistant_message").assistant_message.text == "Before. After."
    assert Run.read(stream).code == "OK"

    # Only a new connection shows that a service has the new files as a client, too.
    for number, service in enumerate(("sandbox", "registry")):
        stack.restart(service)
        use_every_link(user(stack, new), TESTED | {"note": b"%d" % number})


BAD_FILES = [
    ({"tls_key_file": None}, "tls_key_file"),
    ({"tls_certificate_file": None}, "tls_certificate_file"),
    ({"tls_key_file": "missing.key"}, "missing.key"),
    ({"tls_key_file": "issuer.pub"}, "issuer.pub"),
    ({"tls_key_file": "issuer.key"}, "issuer.key"),
    ({"tls_certificate_file": "issuer.pub"}, "issuer.pub"),
    ({"tls_certificate_file": "empty"}, "empty"),
]


@pytest.mark.parametrize(
    ("where", "changes", "cause"),
    [
        *((where, *case) for where in ("server", "sandbox") for case in BAD_FILES),
        ("server", {"tls_client_ca_file": "issuer.pub"}, "issuer.pub"),
        ("server", {"tls_certificate_file": None, "tls_key_file": None}, "tls_certificate_file"),
        ("sandbox", {"tls_ca_file": "missing.crt"}, "missing.crt"),
        ("sandbox", {"tls_ca_file": "issuer.pub"}, "issuer.pub"),
        ("sandbox", {"tls_ca_file": None}, "tls_ca_file"),
    ],
)
def test_bad_files_are_named_at_start(stack, files, where, changes, cause):
    (stack.folder / "empty").touch()
    good = {
        "server": {"tls_client_ca_file": files.ca},
        "sandbox": {"tls_ca_file": files.ca, "address": f"unix:{stack.folder}/unused"},
    }
    log = stack.refusal("registry", {"registry": {where: files.presenting | good[where] | changes}})
    assert (cause in log, "unknown key" in log) == (True, False), log


def test_the_sandbox_does_not_start_with_a_key_that_its_account_cannot_read(stack, files):
    Path(files.key).chmod(0)
    log = stack.refusal("sandbox", {"sandbox": {"server": files.presenting}})
    assert (files.key in log, "Permission denied" in log) == (True, True), log
