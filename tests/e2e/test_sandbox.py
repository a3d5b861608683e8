"""The jail, and what comes back from it. Guards are tried on canaries that the tests make."""

import uuid

import pytest

from tests.support import protos
from tests.support.clients import fails
from tests.support.jails import LINK, REGULAR, processes_with, workspace
from tests.support.signing import digest, unseal


def test_output_and_exit_status_come_back_exactly(ada):
    executed = ada.execute(r"printf 'a\0\377'; echo oops >&2; exit 7")
    assert (executed.stdout, executed.stderr) == (b"a\0\xff", b"oops\n")
    assert (executed.outcome.exit_code, executed.outcome.stdout_digest) == (7, digest(b"a\0\xff"))
    assert ada.execute("kill -TERM $$").outcome.exit_code == 143
    assert ada.execute(argv=["no-such-program"]).outcome.exit_code == 127
    assert ada.execute(argv=["echo", "$HOME", "a  b", "--bind"]).stdout == b"$HOME a  b --bind\n"


def test_a_timeout_keeps_the_output_and_files_so_far_and_ends_every_process(ada):
    marker = uuid.uuid4().hex
    command = f"echo so far | tee made; setsid bash -c 'exec -a {marker} sleep 90' & sleep 90"
    executed = ada.execute(command, limits={"timeout": {"seconds": 2}})
    assert executed.outcome.termination == protos.attestation.TERMINATION_TIMED_OUT
    assert (executed.outcome.exit_code, executed.stdout) == (124, b"so far\n")
    assert list(executed.blobs.values()) == [b"so far\n"]
    assert processes_with(marker) == []


def test_no_process_outlives_a_command_that_ends(ada):
    marker = uuid.uuid4().hex
    daemon = f"setsid bash -c 'touch /tmp/up; exec -a {marker} sleep 90'"
    ada.execute(f"{daemon} & until [ -e /tmp/up ]; do sleep 0.01; done")
    assert processes_with(marker) == []


def test_output_past_the_limit_is_counted(ada):
    executed = ada.execute("head -c 3000000 /dev/zero; touch finished")
    assert len(executed.stdout) == 1 << 20
    assert executed.outcome.output_bytes_dropped == 3_000_000 - (1 << 20)
    assert len(executed.outcome.changes) == 1


def test_a_command_has_nothing_of_the_host_or_the_service(stack, ada, public_folder):
    canary = public_folder / "canary"
    canary.write_text("secret")
    stack.environment["CANARY"] = "secret"
    executed = ada.execute(f"cat {canary} /proc/[0-9]*/environ; env")
    assert b"PATH=" in executed.stdout
    assert b"secret" not in executed.stdout
    assert ada.execute("ls /proc/$$/fd; true").stdout.split() == [b"0", b"1", b"2"]
    assert ada.execute("grep CapEff /proc/self/status").stdout.split()[1] == b"0" * 16
    assert b"unshare failed" in ada.execute("unshare --user true").stderr


def test_each_jail_is_fresh_and_only_its_mounts_and_tmp_are_writable(ada):
    assert ada.execute("touch /tmp/left /dev/shm/left left").outcome.exit_code == 0
    assert ada.execute("find /tmp /dev/shm /workspace -mindepth 1").stdout == b""
    for path in ("/new", "/etc/new", "/dev/new", "/usr/new"):
        assert b"Read-only file system" in ada.execute(f"touch {path}").stderr
    assert (
        b"Read-only file system"
        in ada.execute("echo b > a", **workspace(a=b"a", writable=False)).stderr
    )


def test_only_what_changed_comes_back_and_the_receipt_names_it(stack, ada):
    before = workspace(same=b"1", edited=b"2", gone=b"3", moved=b"4", chmodded=b"5")
    command = "printf new > edited; rm gone; mkdir d; mv moved d/; chmod +x chmodded; ln -s same l"
    executed = ada.execute(command, **before)

    changes = {
        change.entry.path.removeprefix("/workspace/"): change for change in executed.outcome.changes
    }
    assert {path for path, change in changes.items() if change.deleted} == {"gone", "moved"}
    assert set(changes) == {"gone", "moved", "edited", "d", "d/moved", "chmodded", "l"}
    assert changes["chmodded"].entry.executable
    assert changes["l"].entry.link_target == "same"
    assert executed.blobs == {digest(b"new"): b"new"}
    subjects = unseal(executed.result.receipt, stack.keys["sandbox"])["subject"]
    assert {subject["name"]: subject["digest"] for subject in subjects}["/workspace/edited"] == {
        "sha256": digest(b"new")[7:]
    }
    assert ada.execute("cat edited gone", **before).stdout == b"23", "the cache was written through"


def test_a_pipe_is_left_out_and_locked_files_are_not(ada):
    command = "mkfifo pipe; mkdir locked; echo in > locked/file; chmod 0 locked/file locked ."
    executed = ada.execute(command)
    assert list(executed.outcome.discarded) == ['"/workspace/pipe", which is a pipe or a socket']
    assert list(executed.blobs.values()) == [b"in\n"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (r"mv data $'caf\xe9'", "is not UTF-8"),
        (r"mv data $'data\r'", "holds a control character"),
        ("mv data big; truncate -s 257M big", "256 MiB for a file"),
        ("rm data; truncate -s 250M 1 2 3 4 5", "1 GiB for a mount"),
        ("mkdir -p $(printf 'dd/%.0s' {1..400})", "longer than 1,024 bytes"),
        (
            "python3 -c \"import os\nfor _ in range(3000): os.mkdir('dd'); os.chdir('dd')\"",
            "its limit of disk",
        ),
    ],
)
def test_what_cannot_be_stored_discards_every_change(ada, cache, command, cause):
    executed = ada.execute(f"touch other; {command}", **workspace(data=b"the only copy"))
    (discarded,) = executed.outcome.discarded
    assert discarded.startswith("every change, because ")
    assert executed.outcome.changes_discarded
    assert cause in discarded
    assert list(executed.outcome.changes) == []
    assert list(cache.glob("*/command-*")) == []


def test_what_cannot_be_honoured_is_refused(ada):
    through_link = workspace({"path": "a", "type": LINK, "link_target": "/tmp"}, **{"a/b": b"x"})
    understated = workspace({"path": "a", "type": REGULAR, "digest": digest(b"xx"), "size": 1})
    understated["blobs"].add(b"xx")
    for command, cause in [
        ({}, "either shell, or argv"),
        ({"shell": "true", "argv": ["true"]}, "not both"),
        ({"shell": "true\0"}, "NUL"),
        ({"shell": "#" * 200_000}, "120 KiB"),
        ({"shell": "true", "runtime": "node"}, 'no runtime "node"'),
        ({"shell": "true", "limits": {"timeout": {"seconds": 3601}}}, "above 0 and at most 1h"),
        ({"shell": "true", "limits": {"timeout": {"seconds": -1}}}, "above 0 and at most 1h"),
        ({"shell": "true", "mounts": [{"path": "/usr"}]}, "is taken"),
        ({"shell": "true", "mounts": [{"path": "/skills", "writable": True}]}, "is taken"),
        ({"shell": "true", "mounts": [{"path": "/.."}]}, "one name under /"),
        ({"shell": "true", "mounts": [{"path": "/w", "tree_digest": "../x"}]}, "not a digest"),
        ({"shell": "true", **workspace(**{"../a": b"x"})}, "parent directory"),
        ({"shell": "true", **through_link}, "not a folder of the tree"),
        ({"shell": "true", **understated}, "over 1 bytes"),
    ]:
        with fails("INVALID_ARGUMENT", cause):
            ada.execute(**command)


def test_knowing_a_digest_grants_nothing(stack, ada):
    private = workspace(secret=b"secret")
    ada.execute("true", **private)
    assert ada.execute("cat secret", mounts=private["mounts"]).stdout == b"secret"
    for other in (stack.user(user="bob"), stack.user(tenant="globex")):
        with fails("INVALID_ARGUMENT", "was asked for"):
            other.execute("cat secret", mounts=private["mounts"])


def test_missing_isolation_stops_the_service(stack, public_folder):
    stack.environment["PATH"] = str(public_folder)
    assert "cannot start bwrap" in stack.refusal("sandbox")

    failing = public_folder / "bwrap"
    failing.write_text(
        "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n"
    )
    failing.chmod(0o755)
    assert "No permissions to create new namespace. The sandbox needs" in stack.refusal("sandbox")
