"""Slow, plain ways to write and read event files. They share no logic with the code they check."""

import struct

import google_crc32c

from sparksummary._proto.event_pb2 import Event, SessionLog
from sparksummary._proto.summary_pb2 import Summary, SummaryMetadata
from sparksummary._proto.tensor_pb2 import DT_FLOAT, TensorProto

LIMIT = 256 << 20


def checksum(data):
    crc = google_crc32c.value(bytes(data))
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def record(payload):
    return header(len(payload)) + payload + checksum(payload)


def flip(data, offset, bit=0):
    changed = bytearray(data)
    changed[offset] ^= 1 << bit
    return bytes(changed)


def split(data):
    """([(offset, payload)], [(offset, size) of damage], size of the torn tail)"""

    def length_at(at):
        length = int.from_bytes(data[at : at + 8], "little")
        return length if length <= LIMIT and data[at : at + 12] == header(length) else None

    def payload_at(at):
        length = length_at(at)
        if length is None:
            return None
        payload = data[at + 12 : at + 12 + length]
        return payload if data[at + 12 + length : at + 16 + length] == checksum(payload) else None

    records, damage, at = [], [], 0
    while at + 12 <= len(data):
        if (payload := payload_at(at)) is not None:
            records.append((at, payload))
            at += len(payload) + 16
            continue
        later = range(at + 1, len(data))
        cut = length_at(at) is not None and at + 16 + length_at(at) > len(data)
        if cut and all(payload_at(start) is None for start in later):
            break
        resume = next((start for start in later if length_at(start) is not None), len(data))
        damage.append((at, resume - at))
        at = resume
    return records, damage, len(data) - at


def plugin(name):
    return SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=name))


def simple(tag, number):
    return Summary.Value(tag=tag, simple_value=number)


def tensor(tag, number, plugin_name="scalars"):
    """A scalar as TensorFlow 2 writes it."""
    content = TensorProto(dtype=DT_FLOAT, tensor_shape={}, tensor_content=struct.pack("<f", number))
    return Summary.Value(tag=tag, tensor=content, metadata=plugin_name and plugin(plugin_name))


def histogram(tag, count):
    return Summary.Value(tag=tag, histo={"num": count, "bucket_limit": [1.0], "bucket": [count]})


def image(tag, content):
    return Summary.Value(tag=tag, image={"encoded_image_string": content})


def event(step, *values, wall_time=1.5):
    return record(Event(wall_time=wall_time, step=step, summary={"value": values}).SerializeToString())


def start(step):
    return record(
        Event(wall_time=1.5, step=step, session_log={"status": SessionLog.START}).SerializeToString()
    )


VERSION = record(Event(wall_time=1.0, file_version="brain.Event:2").SerializeToString())
