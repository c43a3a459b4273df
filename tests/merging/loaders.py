"""The rules by which TensorBoard's two loaders read a run, for sweeps too long to ask the real ones.

test_live.py checks the same corrections against the real ones.
"""

import struct
from pathlib import Path

from sparksummary._proto.event_pb2 import Event, SessionLog


class Loader:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.points = {}
        self._offsets = {}

    def reload(self):
        """{tag: [(step, value)]} in the order served."""
        for path in self._files(sorted(self.directory.glob("*tfevents*"))):
            data, at = path.read_bytes(), self._offsets.get(path, 0)
            while at + 12 <= len(data) and (end := at + 16 + struct.unpack_from("<Q", data, at)[0]) <= len(
                data
            ):
                self._take(Event.FromString(data[at + 12 : end - 4]))
                at = end
            self._offsets[path] = at
        return {tag: points for tag, points in self.points.items() if points}

    def is_torn(self):
        self.reload()
        return any(path.stat().st_size != offset for path, offset in self._offsets.items())


class RustLoader(Loader):
    """Reads every file. A point drops those of its tag at the same and later steps."""

    def _files(self, paths):
        return paths

    def _take(self, event):
        for value in event.summary.value:
            earlier = [point for point in self.points.get(value.tag, []) if point[0] < event.step]
            self.points[value.tag] = [*earlier, (event.step, event.exact_value)]


class PythonLoader(Loader):
    """Never goes back to an earlier file. Every START but the first drops all tags from its step on."""

    _started = False

    def _files(self, paths):
        return [path for path in paths if path >= max(self._offsets, default=path)]

    def _take(self, event):
        if event.session_log.status == SessionLog.START:
            if self._started:
                self.points = {tag: [p for p in ps if p[0] < event.step] for tag, ps in self.points.items()}
            self._started = True
        for value in event.summary.value:
            self.points.setdefault(value.tag, []).append((event.step, event.exact_value))


def served(directory):
    """What both loaders serve when they start now, provided that they agree."""
    rust, python = RustLoader(directory).reload(), PythonLoader(directory).reload()
    assert rust == python
    return rust
