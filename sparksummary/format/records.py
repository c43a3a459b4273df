"""The TFRecord framing: `length (8 bytes), its checksum (4), payload, its checksum (4)`, little-endian."""

import struct
from dataclasses import dataclass

from sparksummary.format.checksums import masked_crc

MAX_RECORD_BYTES = 256 << 20
"""The longest payload that is written or read. It bounds what a damaged or hostile file can make us hold."""

HEADER = struct.Struct("<QI")
FOOTER = struct.Struct("<I")
HEADER_BYTES = HEADER.size
FRAMING_BYTES = HEADER.size + FOOTER.size


@dataclass(frozen=True)
class Damage:
    """A stretch of a file that could not be read."""

    path: str
    offset: int
    size: int
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.size} bytes at offset {self.offset} can't be read ({self.reason})"


def header(length: int) -> bytes:
    return HEADER.pack(length, masked_crc(length.to_bytes(8, "little")))


def frame(payload: bytes) -> bytes:
    """Return the record that holds `payload`. Raises ValueError if no reader of ours would accept it."""
    if len(payload) > MAX_RECORD_BYTES:
        raise ValueError(f"a record can hold {MAX_RECORD_BYTES} bytes, but this one has {len(payload)}")
    return b"".join((header(len(payload)), payload, FOOTER.pack(masked_crc(payload))))
