"""The runtime, as a stage reaches it during one call. runtime/plugin/python/requests.hpp is the other side."""

import os
import threading
from typing import Any

from flowrun.errors import Error, exception_for
from flowrun.stages.channel import Channel

# These cannot depend on the values in a field, so the arrays that are being edited need not go along.
SHALLOW = {
    *("add", "edit", "read", "fields", "size"),
    *("key", "file", "identify", "attributes", "set_attribute", "batch_key", "default_fill"),
    *("read_file", "report"),
}


class Host:
    current: "Host | None" = None

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.edited: dict[tuple[int, str], Any] = {}  # arrays by sample and field
        self._thread = threading.get_ident()

    @classmethod
    def of_this_call(cls) -> "Host":
        if cls.current is None:
            raise Error("this works only inside a method of a stage, while flowrun calls it")
        return cls.current

    def request(self, request: str, /, **arguments: object) -> Any:
        if self is not Host.current or threading.get_ident() != self._thread:
            raise Error(
                "a sample can be used only during the call that got it, and by that call's thread\n"
                "  keep the arrays that `read` gives instead"
            )
        edited = {} if request in SHALLOW else self.edited
        self.channel.send({"request": request, "arrays": list(edited), **arguments}, edited.values())
        answer = self.channel.receive()
        for sample, name in answer["outdated"]:
            self.forget(sample, name)
        if answer["status"] != 0:
            raise exception_for(answer["status"], answer["result"])
        return answer["result"]

    def forget(self, sample: int, name: str) -> None:
        """Writing to that array would be lost, so it fails from now on."""
        if (array := self.edited.pop((sample, name), None)) is not None:
            array.flags.writeable = False


def read_file(path: str | os.PathLike[str]) -> bytes:
    """For a stage. Unlike `open`, it waits out a failure of the storage, and reads ahead if that is slow."""
    host = Host.of_this_call()
    return bytes(host.channel.read([host.request("read_file", path=os.path.abspath(path))], "uint8"))
