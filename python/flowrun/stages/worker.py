"""A process that answers the runtime's calls, and forks when it is told to. See runtime/plugin/python/module.hpp."""

import contextlib
import ctypes
import faulthandler
import fcntl
import gc
import io
import os
import signal
import stat
import textwrap
import time
import traceback
from pathlib import Path
from typing import Any

from flowrun._channel import Channel
from flowrun._messages import encode
from flowrun.errors import Error
from flowrun.stages.calls import Calls
from flowrun.stages.host import Host

# Options of prctl.
SET_DEATH_SIGNAL = 1
SET_CHILD_SUBREAPER = 36


def control_process(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


def failure_of(error: BaseException, plumbing: tuple[str, ...] = ()) -> tuple[int, str]:
    """Its status and its message. Those that a stage raises on purpose need no traceback.

    A traceback leaves out flowrun's own files, and those that begin with one of `plumbing`.
    """
    if isinstance(error, Error) and error.status != Error.status:
        return error.status, str(error)
    shown = traceback.TracebackException.from_exception(error)
    own = (f"{Path(__file__).parents[1]}/", "<frozen importlib", *plumbing)
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(own)]
    if isinstance(error, Error):
        return Error.status, f"{error}\n{''.join(shown.stack.format())}".rstrip()
    first_line = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(": ")
    return Error.status, f"{first_line}\n{textwrap.indent(''.join(shown.format()), '  ', lambda line: True)}".rstrip()


def flush_files() -> None:
    """Before a fork, or each copy would write what is buffered once more."""
    for file in gc.get_objects():
        if type(file) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                file.flush()


def reopen_files() -> None:
    """After a fork, a file that `setup` has opened for reading would have one position for all the copies."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
            is_file = stat.S_ISREG(os.fstat(descriptor).st_mode) and descriptor > 2
            if is_file and mode & os.O_ACCMODE != os.O_WRONLY:
                own = os.open(f"/proc/self/fd/{descriptor}", mode)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, descriptor, os.get_inheritable(descriptor))
                os.close(own)


def handle_stop_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, handler)


def pass_over_stop_signals() -> None:
    """A scheduler sends them to every process. The runtime decides when to stop, and may need the stages until then."""
    handle_stop_signals(lambda number, frame: None)


class Worker:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.calls = Calls()
        self.children: list[int] = []
        self.runtime: int | None = os.getppid()  # None in a copy, which dies with its parent

    def serve(self) -> None:
        while True:
            # A child of the runtime's process may hold its end of the channel open.
            while self.runtime is not None and not self.channel.has_message(0.25):
                if os.getppid() != self.runtime:
                    return
            self.answer(**self.channel.receive())

    def answer(self, method: str, arguments: dict[str, Any]) -> None:
        channel, start = self.channel, time.process_time()
        host = Host.current = Host(channel)
        try:
            status, result = 0, getattr(self if method in ("fork", "reap") else self.calls, method)(**arguments)
            host.check_writes()
            if method in ("load", "setup"):
                encode(result)  # so that what cannot be sent is a failure like any other
        except BaseException as error:
            status, result = failure_of(error)
            host.edited.clear()
        Host.current = None
        if channel is self.channel:  # a new copy has nothing to answer
            seconds = time.process_time() - start
            message = {"status": status, "result": result, "seconds": seconds, "arrays": list(host.edited)}
            channel.send(message, host.edited.values())

    def fork(self) -> int:
        parent, descriptors = os.getpid(), self.channel.passed
        flush_files()
        gc.freeze()  # or each copy's collector would touch, and so duplicate, all memory
        if child := os.fork():
            for descriptor in descriptors:
                os.close(descriptor)
            self.children.append(child)
            return child
        pass_over_stop_signals()
        control_process(SET_DEATH_SIGNAL, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        if self.runtime is not None:
            os.setpgid(0, 0)  # a group for each node, with whatever its stage starts
        self.channel, self.children, self.runtime = Channel(*descriptors), [], None
        reopen_files()
        return 0

    def reap(self, process: int) -> int:
        """One that is exiting keeps its status."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process, signal.SIGKILL)
        os.kill(process, signal.SIGKILL)
        self.children.remove(process)
        return os.waitpid(process, 0)[1]

    def end_all(self) -> None:
        """It collects the orphans itself, since a container may have no process that does."""
        for child in list(self.children):
            self.reap(child)
            with contextlib.suppress(ChildProcessError):
                while True:
                    os.waitpid(-child, 0)
        os.killpg(0, signal.SIGKILL)


def run(connection: int, memory: int) -> None:
    faulthandler.enable()
    control_process(SET_CHILD_SUBREAPER, 1)
    os.dup2(2, 1)  # standard output is for the command's result
    pass_over_stop_signals()
    os.register_at_fork(after_in_child=lambda: handle_stop_signals(signal.SIG_DFL))  # as in a stage's own pool
    worker = Worker(Channel(connection, memory))
    with contextlib.suppress(SystemExit):
        worker.serve()
    if worker.runtime is not None:
        worker.end_all()
    # The stage's files are closed, and so flushed, when it goes.
    del worker
    gc.unfreeze()
    gc.collect()
