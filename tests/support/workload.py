"""Runs that can be checked afterwards, against two agent replicas and two sandboxes."""

import collections
import contextlib
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support import protos
from tests.support.clients import Run
from tests.support.following import persist, run_to_end
from tests.support.jails import needy_skill
from tests.support.scripted_model import Reply, call, calls, error, say

CLIENTS = 6
AGENTS = ("agent", "agent2")
SANDBOXES = ("sandbox", "sandbox2")


class Workload:
    """Each run appends to files by command and by edit, and calls a listener once."""

    def __init__(self, stack, site, seed, model_fault_rate=0.0):
        self.stack = stack
        self.site = site
        self.seed = seed
        self.model_fault_rate = model_fault_rate
        self.model_faults = collections.Counter()
        self.runs = []
        self._attempts = collections.Counter()
        self._never = threading.Event()
        self._stopping = threading.Event()

        stack.sandboxes, stack.retry_timeout = SANDBOXES, "30s"
        stack.model.otherwise = self._reply
        stack.configure_model(idle_timeout="1s", max_retries=12)
        site.grant(stack, "team/notify")
        host = f"api.test:{site.port}"
        script = {"notify.sh": f'curl -sf "http://{host}/$1" && echo "$1" >> notified'}
        self.replicas = [stack.user().on(agent) for agent in AGENTS]
        self.replicas[0].publish(needy_skill("notify", script, domains=host))
        for agent in AGENTS:
            stack.address(agent)

    def _reply(self, request):
        """The scripted model. Its faults depend on the seed and the step, and not on timing."""
        name = request["messages"][1]["content"]
        step = sum(message["role"] == "assistant" for message in request["messages"])
        self._attempts[name, step] += 1
        self.stack.model.received.clear()
        edit = {"file_path": "notes", "old_string": "END", "new_string": "edited END"}
        reply = [
            call("execute", command="echo one >> log; sleep 0.1"),
            calls(("execute", {"command": "echo two >> log; sleep 0.1"}), ("edit_file", edit)),
            call("execute", command=f"sh /skills/notify/notify.sh {name}"),
            call("execute", command="echo three >> log"),
            say("Done."),
        ][step]
        dice = random.Random(f"{self.seed} {name} {step} {self._attempts[name, step]}")
        if dice.random() >= self.model_fault_rate:
            return reply
        fault = dice.choice(["429", "500", "cut", "stall"])
        self.model_faults[fault] += 1
        if fault.isdigit():
            return error(int(fault), "A scripted fault.")
        return Reply(reply.parts[:1] + [self._never] * (fault == "stall"), cut=True)

    def _client(self, number):
        for count in range(100_000):
            if self._stopping.is_set():
                return
            name = f"c{number}-{count}"
            replicas = self.replicas[:: 1 if (number + count) % 2 else -1]
            persist(replicas, lambda user, name=name: user.put("upload", name.encode() * 999, name))
            files = [{"path": "notes", "text": "END"}]
            self.runs.append(run_to_end(replicas, name, message=name, files=files))

    @contextlib.contextmanager
    def running(self):
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self._client, number) for number in range(CLIENTS)]
            try:
                yield
            finally:
                self._stopping.set()
        self._never.set()
        for client in clients:
            client.result()

    def check(self):
        """Asserts the promises for every run, and returns a count of what happened."""
        tally = collections.Counter()
        notified = collections.Counter(path for path, *_ in self.site.requests)
        user = self.replicas[0]
        for seen in self.runs:
            name = seen.thread_id
            assert persist([user], lambda user, name=name: user.thread(name)).active_run_id == ""
            stored = user.watch(name)
            assert stored.events == seen.events, "an acknowledged event was lost or changed"
            assert [event.sequence for event in stored.events] == list(
                range(1, len(seen.events) + 1)
            )
            assert user.get("upload", name) == name.encode() * 999
            self._check_effects(user, stored, name, notified[f"/{name}"], tally)

            end = stored.one("run_finished")
            assert end.state == protos.events.RUN_STATE_COMPLETED or end.error_message
            tally[
                f"runs that failed: {end.error_message}" if end.error_code else "runs completed"
            ] += 1
            tally["takeovers"] += len(stored.all("run_taken_over"))
            tally["events"] += len(stored.events)
        return tally

    @staticmethod
    def _check_effects(user, run: Run, name, requests, tally):
        """A call's changes are there once if its result says so, and otherwise not at all."""
        made = [each for reply in run.all("assistant_message") for each in reply.tool_calls]
        assert len(run.all("tool_result")) == len(made)
        expected = {"log": "", "notes": "END" * len(run.all("files_sent")), "notified": ""}
        for made_call, result in zip(made, run.results, strict=True):
            command = json.loads(made_call.arguments).get("command", "")
            if result.is_error:
                is_unknown = (
                    "outcome is unknown" in result.content or "may have had" in result.content
                )
                tally[
                    "calls reported as unknown"
                    if is_unknown
                    else f"calls that failed: {result.content}"
                ] += 1
                assert (
                    is_unknown
                    or "notify" not in command
                    or requests == 0
                    or "not saved" in result.content
                )
            elif "notify" in command:
                assert requests == 1, result.content
                expected["notified"] += f"{name}\n"
            elif command:
                expected["log"] += command.split()[1] + "\n"
            else:
                expected["notes"] = "edited " + expected["notes"]
        assert requests <= 1, "an outside effect was repeated"
        paths = user.paths(thread_id=name)
        found = {
            file: user.get(file, name).decode() if f"/workspace/{file}" in paths else ""
            for file in expected
        }
        assert found == expected
