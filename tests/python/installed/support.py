"""What the tests of the installed package share."""

import contextlib

import pytest
import yaml

import deft


def point_at(stack, *services, **keys):
    """Starts the services named, and returns a folder whose client.yaml leads to them."""
    config = {service: stack.address(service) for service in services}
    config |= {"token": stack.token(), "trust": stack.config["trust"], **keys}
    (stack.folder / "client.yaml").write_text(yaml.safe_dump(config))
    return stack.folder


@contextlib.contextmanager
def raises(kind, cause, code=None):
    with pytest.raises(deft.DeftError) as caught:
        yield
    error = caught.value
    assert (type(error), cause in str(error)) == (kind, True), repr(error)
    assert code in (None, error.code.name)


def altering(method, response_type, change):
    """For a TamperingProxy: has `change` edit each of one method's responses in place."""

    def alter(called, data):
        if called != method:
            return data
        response = response_type.FromString(data)
        change(response)
        return response.SerializeToString()

    return alter
