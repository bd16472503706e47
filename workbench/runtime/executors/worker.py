"""A child process that uses the GPU, and the window of shared memory through which arrays are copied to it."""

from __future__ import annotations

import ctypes
import mmap
import os
from typing import Any

from workbench.process.child import Child
from workbench.process.memory_files import memory_file
from workbench.runtime.bounds.report import READINGS_BYTES
from workbench.runtime.executors.transfers import WINDOW_BYTES
from workbench.runtime.gpu.driver import DriverError


class Worker(Child):
    start_seconds = 120

    def __init__(self, uuid: str, service: str = "workbench.runtime.executors.worker_main:Service") -> None:
        window = memory_file("workbench-window")
        try:
            os.ftruncate(window, WINDOW_BYTES + READINGS_BYTES)
            self._window = mmap.mmap(window, 0)
            super().__init__(service, uuid, window, descriptors=[window])
        finally:
            os.close(window)
        self.window_address = ctypes.addressof(ctypes.c_char.from_buffer(self._window))

    def take_readings(self) -> bytes:
        """What the worker last read of a running twin's waits. It puts them just after the window."""
        readings, self._window[WINDOW_BYTES:] = self._window[WINDOW_BYTES:], bytes(READINGS_BYTES)
        return readings

    def request(self, method: str, *arguments: Any, **options: Any) -> Any:
        """A worker whose context may be lost is stopped, so that the next launch gets a new one."""
        try:
            return super().request(method, *arguments, **options)
        except DriverError as error:
            if error.may_be_lasting:
                self.stop()
            raise
