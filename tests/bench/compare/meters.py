"""The model, the load, and what a process has used."""

import base64
import contextlib
import ctypes
import http.client
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from tests.support.stack import BIN

ANSWER = "Every result was as expected."


class Model(contextlib.AbstractContextManager):
    """tests/bench/native/model.cc: a scripted test double."""

    def __init__(self):
        self._process = subprocess.Popen([BIN / "deft-bench-model"], stdout=subprocess.PIPE)
        self._port = int(self._process.stdout.readline())
        self.base_url = f"http://127.0.0.1:{self._port}/v1"
        self.pids = [self._process.pid]

    def follow(self, steps=(), **settings):
        """Returns the `sizes` of the requests since the last call, and `cpu_ns` at each."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            script = {"steps": steps, "answer": ANSWER, **settings}
            connection.request("POST", "/script", json.dumps(script))
            return json.load(connection.getresponse())

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()


def checked(outcome, calls):
    if outcome["failures"] or len(outcome["ms"]) != calls:
        sys.exit(f"{len(outcome['failures'])} of {calls} failed: {outcome['failures'][:1]}")
    return outcome


def load(address, token, method, requests, calls, at_once=1, **more):
    """tests/bench/native/load.cc. Returns `seconds` in all, and each call's `ms` or failure."""
    encoded = [base64.b64encode(request.SerializeToString()).decode() for request in requests]
    job = {"address": address, "token": token, "method": f"/deft.v1.{method}", "requests": encoded}
    job |= {"calls": calls, "at_once": at_once, **more}
    command = [BIN / "deft-bench-load"]
    return json.loads(subprocess.check_output(command, input=json.dumps(job).encode()))


def cpu_ms(pids):
    clock, total = ctypes.c_int(), 0
    for pid in pids:
        assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
        total += time.clock_gettime(clock.value) * 1000
    return total


def _status(pids, key):
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(re.search(rf"{key}:\s*(\d+)", text)[1]) for text in texts)


def peak_mib(pids):
    return _status(pids, "VmHWM") / 1024


def threads(pids):
    return _status(pids, "Threads")


def start_ms(*command):
    """How long each of 100 starts of a program takes, at a steady pace."""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]

    def once():
        time.sleep(0.02)
        start = time.perf_counter()
        process = os.posix_spawnp(command[0], command, {}, file_actions=quiet)
        assert os.waitpid(process, 0)[1] == 0
        return (time.perf_counter() - start) * 1000

    return [once() for _ in range(100)]
