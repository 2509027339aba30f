"""The runtime, as a stage reaches it during one call. runtime/plugin/python/requests.hpp is the other side."""

import os
import re
import threading
from typing import Any

from flowrun._channel import Channel
from flowrun.errors import Error, exception_for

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
        self.unmoved: set[tuple[int, str]] = set()  # fields with geometry whose image has been given another size
        self.written: set[tuple[int, str]] = set()
        self._outdated: list[tuple[str, Any, bytes]] = []  # with what they held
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
            array = self.edited.pop((sample, name))
            array.flags.writeable = False
            self._outdated.append((name, array, array.tobytes()))
        if answer["status"] != 0:
            raise exception_for(answer["status"], answer["result"])
        return answer["result"]

    def check_writes(self) -> None:
        """At the end of a call. A view of an array stays writable when that array no longer is."""
        for name, array, contents in self._outdated:
            if array.tobytes() != contents:
                raise Error(
                    f'it writes to an array of "{name}" that no longer stands for that field\n  call `edit` again'
                )
        for _, name in sorted(self.unmoved - self.written):
            raise Error(
                f'it gives the image another size, and leaves "{name}" where it was\n'
                "  use `warp` or `crop`, which move boxes, points and masks too, or replace that field as well"
            )


def read_file(path: str | os.PathLike[str]) -> bytes:
    """For a stage. Unlike `open`, it takes URLs, waits out a failure of the storage, and reads ahead if it is slow."""
    host = Host.of_this_call()
    url, is_url = re.subn(r"^([a-z][a-z0-9]+):/+", r"\1://", os.fspath(path))  # a Path drops one of the slashes
    return bytes(host.channel.read([host.request("read_file", path=url if is_url else os.path.abspath(path))], "uint8"))
