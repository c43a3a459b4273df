"""CRC-32C as records store it, for one payload or for many at once.

The CRC is linear: a message's checksum is the checksum of as many zeros, XORed with one term per byte that
depends only on the byte and on its distance from the end. The tables here hold those terms.
"""

import functools
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

_MASK_DELTA = 0xA282EAD8
_POLYNOMIAL = 0x82F63B78


def crc(data: bytes | NDArray[np.uint8]) -> int:
    value: int = google_crc32c.value(data)
    return value


def masked_crc(data: bytes) -> int:
    """The checksum as stored: rotated and offset, so that data holding checksums is checked well too."""
    value: int = google_crc32c.value(data)
    return ((value >> 15 | value << 17) + _MASK_DELTA) & 0xFFFFFFFF


def mask(crcs: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return (crcs >> np.uint32(15) | crcs << np.uint32(17)) + np.uint32(_MASK_DELTA)


def unmask(stored: NDArray[np.uint32]) -> NDArray[np.uint32]:
    rotated: NDArray[np.uint32] = stored - np.uint32(_MASK_DELTA)
    return rotated << np.uint32(15) | rotated >> np.uint32(17)


@functools.cache
def byte_terms(distances: int) -> NDArray[np.uint32]:
    """Entry [d, b] is the term of byte b when d more bytes follow it."""
    terms = np.empty((distances, 256), np.uint32)
    last = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        last = last >> np.uint32(1) ^ (last & np.uint32(1)) * np.uint32(_POLYNOMIAL)
    terms[0] = last
    for distance in range(1, distances):
        nearer = terms[distance - 1]
        terms[distance] = last.take(nearer.astype(np.uint8)) ^ nearer >> np.uint32(8)
    return terms


@functools.lru_cache(maxsize=32)  # 256 KiB each
def _pair_terms(distance: int) -> NDArray[np.uint32]:
    """Entry [p] is the term of the little-endian 16-bit number p when `distance` more bytes follow it."""
    terms = _terms_up_to(distance + 1)
    pairs: NDArray[np.uint32] = np.bitwise_xor.outer(terms[distance], terms[distance + 1])
    return pairs.ravel()


def _terms_up_to(distance: int) -> NDArray[np.uint32]:
    return byte_terms(max(128, 1 << distance.bit_length()))


def add_terms(crcs: NDArray[np.uint32], column: NDArray[Any], size: int, distance: int) -> None:
    """XOR into `crcs` the terms of each item's first `size` bytes, which start `distance` before the end."""
    column = np.ascontiguousarray(column)
    pairs = column.view("<u2").reshape(len(column), -1)
    # No index is out of range, and "wrap" is the quickest way to say so.
    for lane in range(size // 2):
        crcs ^= _pair_terms(distance - 2 * lane - 2).take(pairs[:, lane], mode="wrap")
    if size % 2:
        last = column.view(np.uint8)[size - 1 :: column.itemsize]
        crcs ^= _terms_up_to(distance - size)[distance - size].take(last, mode="wrap")


def length_crcs(lengths: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """The masked checksum of each length, written in 8 bytes as in a record's header."""
    crcs = np.full(len(lengths), crc(bytes(8)), np.uint32)
    terms = byte_terms(8)
    for index in range(4):
        crcs ^= terms[7 - index].take((lengths >> np.uint32(8 * index)).astype(np.uint8))
    return mask(crcs)
