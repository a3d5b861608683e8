"""Whatever is wrong with a service's configuration stops it at start-up, with the cause."""

import datetime
import ipaddress

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.clients import skill_files
from tests.support.signing import new_key


def agent(**settings):
    return {"agents": {"default": settings}}


def main_model(**settings):
    return {"models": {"main": settings}}


@pytest.mark.parametrize(
    ("service", "changes", "cause"),
    [
        ("agent", agent(skils=[]), 'unknown key "skils" in agents.default'),
        ("agent", agent(model="gpt"), 'agents.default: model "gpt" is not one of `models`'),
        ("agent", agent(skills=["dir:skills"]), "allow_unsigned: true"),
        ("agent", agent(skills=["skills"]), "a source is registry:"),
        ("agent", agent(skills=["registry:team/pdf@^one"]), "is not a version, tag or range"),
        ("agent", agent(memory=["/notes.md"]), "memory: /notes.md is not under"),
        ("agent", main_model(api_key_env="DEFT_TEST_UNSET"), '"DEFT_TEST_UNSET", which is not set'),
        ("agent", main_model(base_url="localhost:8080"), "is not an http:// or https:// URL"),
        ("agent", {"trust": {"registry_key_files": []}}, "no skill could be verified"),
        ("agent", {"agent_service": {"data_dir": "registry-data"}}, "cannot open the store"),
        (
            "registry",
            {"registry": {"signing_key_file": "registry.pub"}},
            "not an unencrypted P-256 private key",
        ),
        ("registry", {"registry": {"data_dir": None}}, "must set registry.data_dir"),
        ("registry", {"registry": {"server": {"listen": "0.0.0.0:0"}}}, "without TLS"),
        ("registry", {"auth": {"issuers": [], "agent_key_files": []}}, "nobody could call"),
        ("sandbox", {"sandbox": {"cache_dir": "/no/such/folder"}}, "set sandbox.cache_dir"),
        ("sandbox", {"sandbox": {"cache_dir": "/usr/local"}}, "every command can read"),
    ],
)
def test_a_bad_setting_is_named(stack, service, changes, cause):
    assert cause in stack.refusal(service, changes)


def test_a_port_is_never_shared(stack):
    taken = {"server": {"listen": stack.address("sandbox")}}
    assert "the port is taken" in stack.refusal("registry", {"registry": taken})


@pytest.mark.parametrize("service", ["agent", "registry", "sandbox"])
def test_health_needs_no_token(stack, service):
    health = health_pb2_grpc.HealthStub(stack.channel(service))
    for name in ("", f"deft.v1.{service.title()}Service"):
        status = health.Check(health_pb2.HealthCheckRequest(service=name)).status
        assert status == health_pb2.HealthCheckResponse.SERVING


def test_services_can_talk_over_tls(stack, ada):
    key, now = new_key(stack.folder / "tls"), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    (stack.folder / "tls.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    ada.publish(skill_files("pdf"))

    tls = {"tls_certificate_file": "tls.crt", "tls_key_file": "tls.key"}
    stack.restart("registry", changes={"registry": {"server": tls}})
    stack.configure(
        agent_service={"registry": {"address": stack.address("registry"), "tls_ca_file": "tls.crt"}}
    )
    assert ada.run().one("skills_loaded").skill_count == 1
    with pytest.raises(grpc.RpcError):
        ada.skill_names()
