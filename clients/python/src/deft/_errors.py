"""What the client raises."""

from grpc import StatusCode


class DeftError(Exception):
    """A call failed. `code` is the status that the contract gives for the cause."""

    def __init__(self, message: str, code: StatusCode = StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code


class ConfigError(DeftError):
    """`client.yaml`, a file that it names, or the token cannot be used."""

    def __init__(self, message: str, code: StatusCode = StatusCode.INVALID_ARGUMENT) -> None:
        super().__init__(message, code)


class VerificationError(DeftError):
    """What a service sent does not hold up against the trust roots."""

    def __init__(self, message: str, code: StatusCode = StatusCode.PERMISSION_DENIED) -> None:
        super().__init__(message, code)


class RunError(DeftError):
    """A run has ended without completing: it failed, or was cancelled."""


def invalid(message: str) -> DeftError:
    return DeftError(message, StatusCode.INVALID_ARGUMENT)
