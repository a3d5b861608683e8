"""Answers to the calls that a paused run waits for."""

import json
from collections.abc import Mapping

from deft.v1 import control_pb2
from deft.v1.control_pb2 import Decision, PendingCall


def approve(call: PendingCall) -> Decision:
    """Runs the call as it is."""
    return Decision(call_id=call.call_id, type=control_pb2.DECISION_TYPE_APPROVE)


def edit(call: PendingCall, arguments: Mapping[str, object], *, tool: str = "") -> Decision:
    """Runs it with these arguments, and with `tool` in place of its own if that is given."""
    return Decision(
        call_id=call.call_id,
        type=control_pb2.DECISION_TYPE_EDIT,
        arguments=json.dumps(dict(arguments)),
        tool=tool,
    )


def reject(call: PendingCall, message: str = "") -> Decision:
    """Does not run it. The model gets an error, with `message`."""
    return Decision(call_id=call.call_id, type=control_pb2.DECISION_TYPE_REJECT, message=message)


def respond(call: PendingCall, message: str) -> Decision:
    """Does not run it: `message` is its result. This is how the caller's own tools answer."""
    return Decision(call_id=call.call_id, type=control_pb2.DECISION_TYPE_RESPOND, message=message)
