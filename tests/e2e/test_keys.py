"""Publishers' signatures, and keys that rotate or are revoked."""

import hashlib

import pytest
from cryptography.hazmat.primitives import serialization
from google.protobuf.json_format import MessageToDict
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from tests.support.clients import fails, skill_files, version_id, write_skill
from tests.support.signing import new_key

FILES = skill_files("pdf", **{"run.sh": b"echo ran"})


def key_id(key):
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return hashlib.sha256(
        key.public_key().public_bytes(serialization.Encoding.DER, form)
    ).hexdigest()


def verify(envelope, *keys):
    """With securesystemslib, which shares no code with Deft. Every key must have signed."""
    theirs = [SSlibKey.from_crypto(key.public_key(), key_id(key)) for key in keys]
    Envelope.from_dict(MessageToDict(envelope)).verify(theirs, len(keys))


@pytest.fixture
def publish(stack, ada, tmp_path):
    """Publishes with `deft`, and signs with a key of this name if given one."""
    for name in ("ci", "stranger"):
        stack.keys[name] = new_key(stack.folder / name)

    def run(key=None, files=FILES):
        signing = ["--key", stack.folder / f"{key}.key"] if key else []
        folder = write_skill(tmp_path / "pdf", files)
        return ada.deft("skill", "publish", folder, "--namespace", "team", *signing)

    return run


def test_another_dsse_library_verifies_every_envelope(stack, ada, publish):
    publish("ci")
    version = ada.registry_call("ResolveSkill", namespace="team", name="pdf").skill_version
    registry = stack.keys["registry"]
    verify(version.release, registry, stack.keys["ci"])
    for envelope in (
        version.review,
        ada.index(),
        ada.registry_call("ListAuditEntries", namespace="team").head,
    ):
        verify(envelope, registry)
    verify(ada.execute("true").result.receipt, stack.keys["sandbox"])

    version.release.payload = version.release.payload.replace(b"pdf", b"pdg")
    with pytest.raises(VerificationError):
        verify(version.release, registry)


def test_a_policy_can_require_a_key_that_the_registry_does_not_hold(stack, ada, publish):
    ada.set_policy(min_approvals=0, publisher_keys=[(stack.folder / "ci.pub").read_text()])
    assert "needs the signature" in publish().stderr
    pending, _, digest = publish("stranger").stdout.split()
    assert pending == "pending"

    sign = ("skill", "sign", "team/pdf@0.0.1", "--key", stack.folder / "ci.key", "--digest")
    assert "not a publisher's signature" in ada.deft(*sign, "sha256:" + "0" * 64).stderr
    assert ada.deft(*sign, digest).stdout.startswith("released")

    signatures = ada.registry_call(
        "ResolveSkill", namespace="team", name="pdf"
    ).skill_version.release.signatures
    (signature,) = (each.sig for each in signatures if each.keyid == key_id(stack.keys["ci"]))
    ada.publish(FILES, version="2.0.0")
    with fails("INVALID_ARGUMENT", "not a publisher's signature"):
        ada.registry_call(
            "SignSkill",
            id=version_id("pdf", "2.0.0"),
            public_key=(stack.folder / "ci.pub").read_text(),
            signature=signature,
        )


@pytest.mark.parametrize("service", ["agent", "sandbox"])
def test_a_verifier_can_require_a_publisher_whatever_the_registry_says(
    stack, ada, publish, service
):
    stack.start(
        service, {"trust": {"publishers": [{"namespace": "team", "key_files": ["ci.pub"]}]}}
    )
    publish()
    assert "ran" not in ada.tool("execute", command="sh /skills/pdf/run.sh").split()
    publish("ci")
    assert ada.tool("execute", command="sh /skills/pdf/run.sh") == "ran\n[Exit code 0]"


def test_revoking_a_publishers_key_revokes_what_rests_on_it_alone(stack, ada, publish):
    pems = [(stack.folder / f"{name}.pub").read_text() for name in ("ci", "stranger")]
    ada.set_policy(min_approvals=0, publisher_keys=pems)
    publish("ci")
    publish("stranger")
    publish("ci", FILES | {"new": b""})

    done = ada.deft("namespace", "revoke-key", "team", stack.folder / "ci.pub", "--reason", "Lost")
    assert done.stdout.splitlines()[1:] == ["revoked team/pdf@0.0.2"]
    assert ada.run().one("skills_loaded").skills[0].version == "0.0.1"
    assert "is revoked" in publish("ci", FILES | {"newer": b""}).stderr


def test_the_registrys_key_rotates_and_the_retired_one_is_refused(stack, ada):
    ada.publish(FILES)
    old = stack.keys["registry"]
    new = new_key(stack.folder / "next")
    stack.stop("registry")
    stack.configure(registry={"signing_key_file": "next.key"})
    assert "List the old public key" in stack.refusal(
        "registry", {"trust": {"registry_key_files": ["next.pub"]}}
    )

    stack.configure(trust={"registry_key_files": ["registry.pub", "next.pub"]})
    stack.start("registry")
    verify(
        ada.registry_call("ResolveSkill", namespace="team", name="pdf").skill_version.release, new
    )
    stack.configure(trust={"revoked_key_ids": [key_id(old)]})
    assert ada.tool("execute", command="sh /skills/pdf/run.sh") == "ran\n[Exit code 0]"
    assert "rotate-key" in ada.deft("admin", "audit", "team").stdout

    # Whoever has the retired key runs a registry of their own.
    stack.restart(
        "registry",
        changes={
            "registry": {"signing_key_file": "registry.key", "data_dir": "other"},
            "trust": {"revoked_key_ids": []},
        },
    )
    ada.publish(FILES)
    assert "which is not trusted" in ada.run().error


def test_a_revoked_key_takes_its_versions_though_the_policy_names_no_key(stack, ada, publish):
    publish("ci")
    done = ada.deft("namespace", "revoke-key", "team", key_id(stack.keys["ci"]), "--reason", "Lost")
    assert (done.stdout.splitlines()[1:], ada.run().skills) == (["revoked team/pdf@0.0.1"], [])


def test_a_restore_does_not_bring_back_a_revoked_keys_signature(stack, ada, publish, tmp_path):
    ada.set_policy(min_approvals=1, publisher_keys=[(stack.folder / "ci.pub").read_text()])
    publish("ci")
    ada.deft("admin", "backup", tmp_path / "backup")
    ada.deft("namespace", "revoke-key", "team", stack.folder / "ci.pub", "--reason", "Lost")
    assert ada.deft("admin", "restore", tmp_path / "backup", "--replace").returncode == 0
    assert (
        "needs the signature"
        in stack.user(user="bob").deft("skill", "approve", "team/pdf@0.0.1").stderr
    )


def test_other_signatures_cannot_crowd_out_the_policys(stack, ada, publish):
    ada.set_policy(min_approvals=0, publisher_keys=[(stack.folder / "ci.pub").read_text()])
    for _ in range(9):
        new_key(stack.folder / "spare")
        last = publish("spare")
    assert "already has 8" in last.stderr
    assert publish("ci").stdout.startswith("published")


def test_revoking_a_key_reports_the_other_versions_of_the_same_bytes(stack, ada):
    for name in ("ci", "other"):
        new_key(stack.folder / name)
    ada.set_policy(
        min_approvals=0,
        publisher_keys=[(stack.folder / f"{name}.pub").read_text() for name in ("ci", "other")],
    )
    folder = write_skill(stack.folder / "pdf", FILES)
    for version, key in (("1.0.0", "ci.key"), ("2.0.0", "other.key")):
        ada.deft(
            "skill",
            "publish",
            folder,
            "--namespace=team",
            "--version",
            version,
            "--key",
            stack.folder / key,
            check=True,
        )
    done = ada.deft("namespace", "revoke-key", "team", stack.folder / "ci.pub", "--reason", "Lost")
    assert done.stdout.splitlines()[1:] == ["revoked team/pdf@1.0.0", "revoked team/pdf@2.0.0"]
