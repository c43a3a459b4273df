"""Find the tags in a serialized event without copying or decoding its values."""

from collections.abc import Iterator

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_EVENT_SUMMARY, _SUMMARY_VALUE, _VALUE_TAG = 5, 1, 1


def peek_tags(event: memoryview) -> list[str] | None:
    """The tag of each value, or None if only protobuf can tell."""
    try:
        tags = []
        for summary in _parts(event, _EVENT_SUMMARY):
            for value in _parts(summary, _SUMMARY_VALUE):
                (tag,) = _parts(value, _VALUE_TAG)
                tags.append(str(tag, "utf-8"))
    except (ValueError, IndexError):
        return None
    return tags if all(tags) else None


def _parts(message: memoryview, field: int) -> Iterator[memoryview]:
    """The contents of each occurrence of a string or message field."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        wire_type = key & 7
        if wire_type == _VARINT:
            _, at = _varint(message, at)
        elif wire_type in (_FIXED_64, _FIXED_32):
            at += 8 if wire_type == _FIXED_64 else 4
        elif wire_type == _SIZED:
            size, at = _varint(message, at)
            if key >> 3 == field:
                yield message[at : at + size]
            at += size
        else:
            raise ValueError(f"wire type {wire_type}")
    if at > len(message):
        raise ValueError("a field runs past its message")


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    number = 0
    for index in range(10):
        byte = message[at + index]
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, at + index + 1
    raise ValueError("a number of more than ten bytes")
