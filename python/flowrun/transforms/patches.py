"""Wraps attributes of other libraries for as long as any thread needs that."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple


class Patch(NamedTuple):
    module: str
    owner: str  # a class, or empty for the module itself
    attribute: str
    wrap: Callable[[Any], Any]  # makes the replacement from the original


class Patches:
    def __init__(self, patches: list[Patch]) -> None:
        self._all = patches
        self._waiting: list[Patch] = []  # for their modules to be imported
        self._applied: list[tuple[Any, str, Any]] = []
        self._holders = 0
        self._lock = threading.RLock()
        os.register_at_fork(before=self._acquire, after_in_parent=self._release, after_in_child=self._renew_lock)

    def hold(self) -> None:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._waiting = self._all
            self.catch_up()

    def catch_up(self) -> None:
        """With the imports since the last call."""
        with self._lock:
            self._waiting = [
                patch for patch in self._waiting if patch.module not in sys.modules or not self._apply(patch)
            ]

    def let_go(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders > 0:
                return
            for owner, attribute, replacement in self._applied:
                if getattr(owner, attribute) is replacement:  # or else someone has patched it since
                    setattr(owner, attribute, replacement.__wrapped__)
            self._applied, self._waiting = [], []

    def _apply(self, patch: Patch) -> bool:
        module = sys.modules[patch.module]
        owner = getattr(module, patch.owner, None) if patch.owner else module
        if owner is None or (original := getattr(owner, patch.attribute, None)) is None:
            return False
        replacement = functools.wraps(original)(patch.wrap(original))
        setattr(owner, patch.attribute, replacement)
        self._applied.append((owner, patch.attribute, replacement))
        return True

    def _acquire(self) -> None:
        self._lock.acquire()

    def _release(self) -> None:
        self._lock.release()

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()
