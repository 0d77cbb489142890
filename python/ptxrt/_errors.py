"""The exceptions that carry the library's messages."""


class Error(RuntimeError):
    """A failure of ptxrt. `status` is the library's name for its kind, such as "no_driver"."""

    __module__ = "ptxrt"
    status: str = ""


class InvalidError(Error, ValueError):
    """The call is wrong, and nothing could run it."""

    __module__ = "ptxrt"
    status = "invalid"


class UnsupportedError(Error, NotImplementedError):
    """The call may be right, but no plugin can run it on this device."""

    __module__ = "ptxrt"
    status = "unsupported"
