"""Checksums, framing, and one case for each kind of damage."""

import numpy as np
import pytest

from sparksummary.format import records, scanning
from sparksummary.format.checksums import length_crcs
from sparksummary.format.locating import all_intact, follow_lengths
from sparksummary.format.records import MAX_RECORD_BYTES, Damage, frame
from sparksummary.format.scanning import BAD_HEADER, BAD_PAYLOAD, CUT_SHORT, TOO_LONG, RecordScanner
from tests.format.by_hand import flip, header, record

pytestmark = pytest.mark.compat

A, B, C = record(b"aa"), record(b"bb"), record(b"cc")  # 18 bytes each
LONG = record(b"x" * 10_000)


def scan(chunks, offset=0):
    scanner = RecordScanner("file", offset)
    payloads, damage = [], []
    for item in scanner.scan(chunks):
        if isinstance(item, Damage):
            damage.append((item.offset, item.size, item.reason))
        else:
            payloads += item.payloads()
    return payloads, damage, scanner.pending


def test_frame_gives_the_bytes_that_tensorflow_writes():
    assert frame(b"abc") == bytes.fromhex("0300000000000000 b099490e 616263 6e57f121")


def test_frame_refuses_what_no_reader_would_accept(monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 4)
    assert frame(b"1234") == record(b"1234")
    with pytest.raises(ValueError, match="can hold 4 bytes, but this one has 5"):
        frame(b"12345")


def test_length_checksums_match_the_library():
    lengths = [0, 1, 255, 256, 65_536, 0x01020304, 2**32 - 1]
    found = length_crcs(np.array(lengths, np.uint32)).astype("<u4")
    assert found.tobytes() == b"".join(header(length)[8:] for length in lengths)


@pytest.mark.parametrize("lead", [0, 400], ids=["loop", "arrays"])
@pytest.mark.parametrize("chunk", [7, 10**6], ids=["dripping", "whole"])
@pytest.mark.parametrize(
    ("data", "payloads", "damage", "torn"),
    [
        pytest.param(b"", [], [], 0, id="nothing"),
        pytest.param(A + record(b"") + B, [b"aa", b"", b"bb"], [], 0, id="empty-record"),
        pytest.param(A + LONG + B, [b"aa", b"x" * 10_000, b"bb"], [], 0, id="long-record"),
        pytest.param(record(A + B) + C, [A + B, b"cc"], [], 0, id="records-inside-a-record"),
        pytest.param(A + B[:5], [b"aa"], [], 5, id="torn-header"),
        pytest.param(A + B[:13], [b"aa"], [], 13, id="torn-payload"),
        pytest.param(A + B[:-1], [b"aa"], [], 17, id="torn-footer"),
        pytest.param(flip(A, 0) + B, [b"bb"], [(0, 18, BAD_HEADER)], 0, id="bad-length"),
        pytest.param(flip(A, 6) + B, [b"bb"], [(0, 18, BAD_HEADER)], 0, id="bad-upper-length"),
        pytest.param(flip(A, 9) + B, [b"bb"], [(0, 18, BAD_HEADER)], 0, id="bad-length-checksum"),
        pytest.param(flip(A, 12) + B, [b"bb"], [(0, 18, BAD_PAYLOAD)], 0, id="bad-payload"),
        pytest.param(flip(A, 17) + B, [b"bb"], [(0, 18, BAD_PAYLOAD)], 0, id="bad-footer"),
        pytest.param(A + flip(B, 12), [b"aa"], [(18, 18, BAD_PAYLOAD)], 0, id="bad-last-record"),
        pytest.param(flip(LONG, 5000) + B, [b"bb"], [(0, 10_016, BAD_PAYLOAD)], 0, id="bad-long-record"),
        pytest.param(
            flip(A, 12) + flip(B, 12) + C,
            [b"cc"],
            [(0, 18, BAD_PAYLOAD), (18, 18, BAD_PAYLOAD)],
            0,
            id="same-fault-twice",
        ),
        pytest.param(A + b"junk" + B, [b"aa", b"bb"], [(18, 4, BAD_HEADER)], 0, id="inserted-bytes"),
        pytest.param(A[:12] + A[13:] + B, [b"bb"], [(0, 17, BAD_PAYLOAD)], 0, id="missing-byte"),
        pytest.param(A + bytes(8192) + B, [b"aa", b"bb"], [(18, 8192, BAD_HEADER)], 0, id="zeroed-pages"),
        pytest.param(A + bytes(64), [b"aa"], [(18, 64, BAD_HEADER)], 0, id="zeroed-tail"),
        pytest.param(A[:13] + B + C, [b"bb", b"cc"], [(0, 13, BAD_PAYLOAD)], 0, id="append-to-torn-tail"),
        pytest.param(LONG[:20] + B, [b"bb"], [(0, 20, CUT_SHORT)], 0, id="append-to-long-torn-tail"),
        pytest.param(header(MAX_RECORD_BYTES) + b"x", [], [], 13, id="length-at-the-limit"),
        pytest.param(header(MAX_RECORD_BYTES + 1) + B, [b"bb"], [(0, 12, TOO_LONG)], 0, id="past-the-limit"),
        pytest.param(header(2**64 - 1) + B, [b"bb"], [(0, 12, TOO_LONG)], 0, id="largest-length"),
    ],
)
def test_scan_keeps_intact_records_and_locates_damage(data, payloads, damage, torn, chunk, lead):
    data = C * lead + data
    damage = [(offset + len(C) * lead, size, reason) for offset, size, reason in damage]
    chunks = [data[at : at + chunk] for at in range(0, len(data), chunk)]
    assert scan(chunks) == ([b"cc"] * lead + payloads, damage, torn)


def test_the_array_check_notices_every_flipped_bit():
    data = A + record(b"") + record(bytes(300)) + B
    bounds = follow_lengths(np.frombuffer(data, np.uint8))
    assert bounds.tolist() == [0, 18, 34, 350, 368]
    assert all_intact(np.frombuffer(data, np.uint8), bounds)
    for bit in range(8 * len(data)):
        assert not all_intact(np.frombuffer(flip(data, *divmod(bit, 8)), np.uint8), bounds), bit


def test_a_new_scanner_takes_over_at_any_torn_tail():
    data = A + B + C
    for cut in range(len(data)):
        first, _, torn = scan([data[:cut]])
        rest, damage, _ = scan([data[cut - torn :]], cut - torn)
        assert (first + rest, damage) == ([b"aa", b"bb", b"cc"], [])


def test_many_cut_records_are_searched_past_once(monkeypatch):
    searches, find_header = [], scanning.find_header
    monkeypatch.setattr(scanning, "find_header", lambda *where: searches.append(1) or find_header(*where))
    payloads, damage, _ = scan([header(10**6) * 100 + A])
    assert (payloads, len(damage)) == ([b"aa"], 100)
    assert len(searches) <= 200
