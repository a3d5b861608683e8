"""The fixtures that the end-to-end tests and the Python package's tests share."""

import threading

import pytest


@pytest.fixture
def ada(stack):
    """A user of the tenant acme, with every role."""
    return stack.user()


@pytest.fixture
def gate(stack):
    """An Event to hold a scripted reply at. It opens before the services are stopped."""
    event = threading.Event()
    yield event
    event.set()
