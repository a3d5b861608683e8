"""client.yaml and the token."""

import pytest

import deft
from tests.python.installed.support import point_at, raises
from tests.support import signing
from tests.support.stack import deft as cli


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "client.yaml is empty"),
        ("agent: [", "not valid YAML"),
        ("token: a\ntrusts: {}", "client.yaml:2: unknown key"),
        ("trust: {}\ntrust: {}", "client.yaml:2: this key is given twice"),
        ("trust: yes", "client.yaml:1: trust must hold keys and values"),
        ("token: [a]", "token must be text, not a list or a map"),
        ("trust: {registry_key_files: a.pub}", "registry_key_files must be a list"),
        ("registry: {retry_timeout: 5}", "retry_timeout must be a time with a unit"),
        ("trust: {registry_key_files: [gone.pub]}", "gone.pub"),
        ("trust: {registry_key_files: [a.key]}", "a.key is not a"),
        ("trust: {revoked_key_ids: [1234]}", "is not a key's ID"),
        ("trust: {publishers: [{namespace: team}]}", "each of trust.publishers needs key_files"),
        ("trust: {publishers: [{namespace: A, key_files: [a.pub]}]}", "is not a namespace"),
    ],
)
def test_a_fault_in_the_file_is_named_as_the_command_names_it(tmp_path, text, cause):
    signing.new_key(tmp_path / "a")
    (tmp_path / "client.yaml").write_text(text)
    with raises(deft.ConfigError, cause):
        deft.Client(tmp_path)
    if "key_files" not in text and "revoked" not in text and "publishers" not in text:
        assert cause in cli("skill", "list", env={"DEFT_DIR": str(tmp_path)}).stderr


def test_the_folder_and_the_token_come_from_the_environment(stack, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with raises(deft.ConfigError, f"there is no {tmp_path}/.deft/client.yaml: start `deft dev`"):
        deft.Client()

    monkeypatch.setenv("DEFT_DIR", str(point_at(stack, "sandbox", agent=None)))

    def user(**options):
        with deft.Client(**options) as client:
            return client.execute("true").receipt.user

    assert user() == "ada"
    monkeypatch.setenv("DEFT_TOKEN", stack.token(user="bob") + "\n")
    assert (user(), user(token=stack.token(user="eve"))) == ("bob", "eve")
    for token, cause in [("", "there is no token"), ("a\nb", "characters that no token has")]:
        with raises(deft.ConfigError, cause):
            user(token=token)


def test_what_a_call_needs_is_asked_for_by_name(stack, connect):
    with raises(deft.ConfigError, "trust.sandbox_key_files is empty"):
        connect("sandbox", trust={}).execute("true")
    with raises(deft.ConfigError, "the token has no claim named tenant"):
        connect("registry", token=stack.token(tenant=None)).execute("true", skills=["team"])
    endpoint = {"address": stack.address("registry"), "tls_server_name": "a"}
    with raises(deft.ConfigError, "registry: its other TLS settings need tls_ca_file"):
        connect(registry=endpoint).list_skills()
