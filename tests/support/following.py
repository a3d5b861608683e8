"""A client as agent.proto asks for one: it retries by request ID, and watches a broken stream."""

import itertools

import grpc

from tests.support.clients import Run
from tests.support.stack import wait_until

PASSING = ("UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED")


def persist(replicas, act):
    """`act(user)` on each replica in turn, until it does not fail for a reason that can pass."""
    turns = itertools.cycle(replicas)

    def attempt():
        try:
            return [act(next(turns))]
        except grpc.RpcError as error:
            if error.code().name not in PASSING:
                raise
            return None

    return wait_until(attempt)[0]


def run_to_end(replicas, thread_id, **request):
    """A Run with every event that any replica sent, whatever became of the replicas."""
    whole = Run(thread_id)
    turns = itertools.cycle(replicas)

    def follow():
        user = next(turns)
        if whole.events:
            part = user.watch(thread_id, whole.events[-1].sequence)
        else:
            part = user.run(thread_id=thread_id, request_id=thread_id, **request)
        whole.events += part.events
        has_ended = whole.kinds[-1:] == ["run_finished"]
        assert has_ended or part.code in PASSING, (part.code, part.error)
        return has_ended

    wait_until(follow)
    return whole
