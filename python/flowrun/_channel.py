"""A worker's end of its link to the runtime. formats/channel.hpp is the other."""

import os
import select
import socket
from collections.abc import Iterable
from typing import Any

import numpy

from flowrun._messages import decode, encode

LENGTH_BYTES = 8


def bytes_of(array: Any) -> memoryview:
    return memoryview(array.reshape(-1).view(numpy.uint8))


class Channel:
    def __init__(self, connection: int, memory: int) -> None:
        # They stay bare, so that they are closed only with the process, after its exit handlers.
        self._connection = connection
        self._memory = memory
        for descriptor in (connection, memory):
            os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=os.dup(connection))
        self._socket.settimeout(None)
        self._is_open = True
        self.passed: list[int] = []  # the descriptors that came with the last message
        # The runtime learns of a death from the end of the connection, which no child may hold open.
        os.register_at_fork(after_in_child=self._close)

    def _close(self) -> None:
        if self._is_open:
            self._socket.close()
            os.close(self._connection)
            os.close(self._memory)
        self._is_open = False

    def send(self, message: object, arrays: Iterable[Any] = ()) -> None:
        text = encode(message)
        offset = 0
        for array in arrays:
            rest = bytes_of(array)
            while rest:
                count = os.pwrite(self._memory, rest, offset)
                rest, offset = rest[count:], offset + count
        try:
            self._socket.sendall(len(text).to_bytes(LENGTH_BYTES, "little") + text)
        except ConnectionError:
            raise SystemExit from None

    def has_message(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._connection, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def receive(self) -> Any:
        """Exits if the runtime has hung up."""
        data = bytearray()
        self.passed = []
        while missing := LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES], "little") - len(data):
            try:
                part, descriptors, _, _ = socket.recv_fds(self._socket, min(missing, 1 << 16), 2)
            except ConnectionError:
                raise SystemExit from None
            if not part:
                raise SystemExit
            data += part
            self.passed += descriptors
        return decode(bytes(data[LENGTH_BYTES:]))

    def read(self, shape: Iterable[int], dtype: str) -> Any:
        """A copy, so that a stage may keep it."""
        array = numpy.empty(tuple(shape), dtype)
        whole, done = bytes_of(array), 0
        while done < len(whole):
            done += os.preadv(self._memory, [whole[done:]], done)
        return array
