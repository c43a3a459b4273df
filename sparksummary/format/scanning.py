"""Split a stream of bytes into intact records and damage. The result doesn't depend on how it arrives.

Damage runs from the first byte that doesn't start an intact record to the next valid header. A record that
the stream ends in is a torn tail: its writer may still complete it, so it is held back and is not damage.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sparksummary.format.checksums import masked_crc
from sparksummary.format.locating import all_intact, find_header, follow_lengths
from sparksummary.format.records import FOOTER, FRAMING_BYTES, HEADER, HEADER_BYTES, MAX_RECORD_BYTES, Damage

BAD_HEADER = "bad header checksum"
BAD_PAYLOAD = "bad payload checksum"
CUT_SHORT = "a record is cut short, and others follow it"
TOO_LONG = f"a record claims more than the limit of {MAX_RECORD_BYTES >> 20} MiB"

WINDOW_BYTES = 1 << 20  # large enough to hide NumPy's overhead, small enough for the CPU's cache
ARRAY_BYTES = 1 << 12  # below this a loop beats array operations


@dataclass(frozen=True)
class Records:
    """Adjacent intact records. Record i is `data[bounds[i] : bounds[i + 1]]`, framing included."""

    data: bytes
    bounds: NDArray[np.int64]
    base: int  # the offset of data[0] in the stream

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def payloads(self) -> Iterator[bytes]:
        for start, end in pairwise(self.bounds.tolist()):
            yield self.data[start + HEADER_BYTES : end - FOOTER.size]


class RecordScanner:
    """Scans one stream, from `offset`. Exhaust each iterator it returns before the next call."""

    def __init__(self, path: str, offset: int = 0) -> None:
        self.path = path
        self._base = offset  # of the first byte held
        self._held: list[bytes] = []
        self._held_bytes = 0
        self._needed = 0  # no progress is possible with fewer bytes held
        self._open_damage: tuple[int, str] | None = None  # its offset and reason; its end is not yet known

    @property
    def offset(self) -> int:
        """The first byte not yet accounted for. A new scanner can take over from there."""
        return self._open_damage[0] if self._open_damage else self._base

    @property
    def pending(self) -> int:
        """How many bytes were fed beyond `offset`."""
        return self._base + self._held_bytes - self.offset

    @property
    def open_damage(self) -> Damage | None:
        """Damage whose end has not arrived yet."""
        return self._open_damage and Damage(self.path, self.offset, self.pending, self._open_damage[1])

    def scan(self, chunks: Iterable[bytes]) -> Iterator[Records | Damage]:
        """Feed every chunk, and finish."""
        for chunk in chunks:
            yield from self.feed(chunk)
        yield from self.finish()

    def feed(self, data: bytes) -> Iterator[Records | Damage]:
        """Yield, in order, what `data` completes."""
        if data:
            self._held.append(data)
            self._held_bytes += len(data)
        if self._held_bytes >= self._needed:
            yield from self._scan(final=False)

    def finish(self) -> Iterator[Records | Damage]:
        """Yield what only the end of the stream decides. A torn tail stays pending."""
        if self._held:
            yield from self._scan(final=True)
        if damage := self.open_damage:
            self._open_damage = None
            self._hold(b"", damage.offset + damage.size)
            yield damage

    def _hold(self, data: bytes, base: int) -> None:
        self._held, self._held_bytes, self._base = [data] if data else [], len(data), base

    def _scan(self, final: bool) -> Iterator[Records | Damage]:
        data, base = b"".join(self._held), self._base
        self._held = []
        buffer = np.frombuffer(data, np.uint8)
        at = self._needed = 0
        suspect_until = 0  # array operations found a fault before here, but can't say where
        record_ahead = 0  # where an intact record is known to start
        while at + HEADER_BYTES <= len(data):
            if self._open_damage:
                found = find_header(buffer, at)
                if found is None:
                    at = len(data) - HEADER_BYTES + 1
                    break
                start, reason = self._open_damage
                at, self._open_damage = found, None
                yield Damage(self.path, start, base + at - start, reason)

            window = buffer[at : at + WINDOW_BYTES]
            if at >= suspect_until and len(window) >= ARRAY_BYTES and _starts_small(data, at):
                bounds = follow_lengths(window)
                if len(bounds) > 1 and all_intact(window, bounds):
                    yield Records(data, bounds + at, base)
                    at += int(bounds[-1])
                    continue
                suspect_until = at + len(window)

            walked, fault = _walk(data, at, suspect_until if at < suspect_until else at + ARRAY_BYTES)
            if len(walked) > 1:
                yield Records(data, np.array(walked, np.int64), base)
                at = walked[-1]
            if fault == CUT_SHORT and final and record_ahead <= at:
                record_ahead = _find_record(data, buffer, at + 1) or 0
            if fault == CUT_SHORT and record_ahead <= at:
                self._needed = HEADER.unpack_from(data, at)[0] + FRAMING_BYTES
                break
            if fault:
                self._open_damage = (base + at, fault)
                at += 1
        self._hold(data[at:], base + at)


def _starts_small(data: bytes, at: int) -> bool:
    length: int = HEADER.unpack_from(data, at)[0]
    return length + FRAMING_BYTES <= ARRAY_BYTES


def _walk(data: bytes, at: int, stop: int) -> tuple[list[int], str | None]:
    """Verify records one by one until one ends past `stop`. Return their bounds, and any fault after them."""
    bounds = [at]
    while at < stop and at + HEADER_BYTES <= len(data):
        length, length_crc = HEADER.unpack_from(data, at)
        if masked_crc(data[at : at + 8]) != length_crc:
            return bounds, BAD_HEADER
        if length > MAX_RECORD_BYTES:
            return bounds, TOO_LONG
        footer = at + HEADER_BYTES + length
        if footer + FOOTER.size > len(data):
            return bounds, CUT_SHORT
        if masked_crc(data[at + HEADER_BYTES : footer]) != FOOTER.unpack_from(data, footer)[0]:
            return bounds, BAD_PAYLOAD
        at = footer + FOOTER.size
        bounds.append(at)
    return bounds, None


def _find_record(data: bytes, buffer: NDArray[np.uint8], at: int) -> int | None:
    """The first intact record at or after `at`. There is one when a writer appended to a torn tail."""
    while (found := find_header(buffer, at)) is not None:
        if len(_walk(data, found, found + 1)[0]) > 1:
            return found
        at = found + 1
    return None
