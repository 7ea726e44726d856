"""An exception for each of the protocol's error codes."""

from typing import Literal

from ._types import Reply

Ran = Literal["no", "maybe", "yes"]


class Error(Exception):
    """The daemon or libgantry refused a request, or it failed. Also stands for newer codes."""

    code: str = "other"
    ran: Ran = "no"
    """Whether the request had any effect on the device."""
    log: str = ""
    """The compiler's output."""
    cause: str | None = None
    """The code behind a SkippedError."""
    suspect: tuple[str | int, ...] = ()
    """The buffers that a crash may have damaged, by name or else by address."""


class InvalidError(Error, ValueError):
    """A shape, option or argument is wrong."""

    code = "invalid"


class UnknownMethodError(Error):
    """The daemon is too old for that."""

    code = "unknown_method"


class NotFoundError(Error, LookupError):
    """There is no such name, kernel, variable or device."""

    code = "not_found"


class ExistsError(Error):
    """The name is taken."""

    code = "exists"


class DeniedError(Error):
    """This client may not do that."""

    code = "denied"


class UnsupportedError(Error):
    """The device, driver or connection cannot do that."""

    code = "unsupported"


class BadModuleError(Error):
    """The image is damaged, or did not compile or load."""

    code = "bad_module"


class LimitError(Error):
    """One of the daemon's limits was passed."""

    code = "limit"


class OverQuotaError(Error):
    """The domain or client has used its share."""

    code = "over_quota"


class OutOfMemoryError(Error, MemoryError):
    """Device memory, host memory or descriptors ran out."""

    code = "out_of_memory"


class BusyError(Error):
    """Not now; the same request may succeed later."""

    code = "busy"


class FaultError(Error):
    """This work crashed on the device."""

    code = "fault"


class MaybeFaultError(Error):
    """The work was running, among others, when something crashed."""

    code = "maybe_fault"


class AbortedError(Error):
    """The work was lost to a crash or a stop that it did not cause."""

    code = "aborted"


class TimedOutError(Error):
    """The work ran past its time limit and was stopped."""

    code = "timeout"


class CancelledError(Error):
    """The work was withdrawn."""

    code = "cancelled"


class SkippedError(Error):
    """Work that was posted earlier on the stream failed; `sync` reports and clears that."""

    code = "skipped"


class DriverError(Error):
    """The driver refused, for a reason of its own."""

    code = "driver"


class ProtocolError(Error):
    """What came over the socket was not msgpack-rpc."""

    code = "protocol"


class NoDaemonError(Error, ConnectionError):
    """Nothing listens at the socket."""

    code = "no_daemon"


class DisconnectedError(Error, ConnectionError):
    """The connection has been closed, lost or inherited through fork."""

    code = "disconnected"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
_RAN: tuple[Ran, ...] = ("no", "maybe", "yes")


def from_code(code: str, message: str, ran: int, log: str, details: Reply | None) -> Error:
    """The extension raises what this returns."""
    details = details or {}
    error = _BY_CODE.get(code, Error)(message)
    error.code = details.get("code", code)
    error.ran = _RAN[ran]
    error.log = log
    error.cause = details.get("cause")
    error.suspect = tuple(details.get("suspect", ()))
    if log:
        error.add_note(log.rstrip())
    return error
