class Error(RuntimeError):
    """A stage has failed."""

    status = 1  # as in abi.h


class Refusal(Error, ValueError):
    """The graph, an argument or the data is at fault. The message says where, and what to do."""

    status = 2


class Unreadable(Error):
    """One sample cannot be read. If a stage raises this, the sample is skipped, named and counted."""

    status = 3


class StorageError(Error):
    """The storage has failed, and trying again has not helped. If a stage raises this, the run saves and stops."""

    status = 5


def exception_for(status: int, message: str) -> Error:
    return next((kind for kind in (Refusal, Unreadable, StorageError) if kind.status == status), Error)(message)
