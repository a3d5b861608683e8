"""Compiles an OCI runtime's seccomp profile with libseccomp, as an engine does."""

import ctypes
import json

from tests.support.protos import ROOT

PROFILES = ROOT / "deploy/seccomp"

_KILL_PROCESS, _ERRNO, _ALLOW = 0x80000000, 0x00050000, 0x7FFF0000
_OPERATORS = {"SCMP_CMP_EQ": 4}

_library = ctypes.CDLL("libseccomp.so.2")
_library.seccomp_init.restype = ctypes.c_void_p


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("index", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("second_value", ctypes.c_uint64),
    )


def load(path=PROFILES / "deft-sandbox.json"):
    return json.loads(path.read_text())


def export(profile, file):
    """Writes the filter. A call that no rule names is fatal, so that no fallback can hide it."""
    context = ctypes.c_void_p(_library.seccomp_init(ctypes.c_uint32(_KILL_PROCESS)))
    for rule in profile["syscalls"]:
        actions = {"SCMP_ACT_ALLOW": _ALLOW, "SCMP_ACT_ERRNO": _ERRNO | rule.get("errnoRet", 1)}
        when = [(a["index"], _OPERATORS[a["op"]], a["value"]) for a in rule.get("args", [])]
        for name in rule["names"]:
            number = _library.seccomp_syscall_resolve_name(name.encode())
            error = _library.seccomp_rule_add_array(
                context,
                ctypes.c_uint32(actions[rule["action"]]),
                number,
                len(when),
                (_Comparison * len(when))(*when),
            )
            assert error == 0, name
    assert _library.seccomp_export_bpf(context, file.fileno()) == 0
    _library.seccomp_release(context)
