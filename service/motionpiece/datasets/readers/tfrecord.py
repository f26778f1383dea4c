"""TFRecord files of `tf.train.Example`s, read without the features that are not wanted.

A record is its length, a checksum of that, its bytes and a checksum of those. An example is a list
of named features, each with its length in front, so the images can be stepped over. protobuf parses
the features that are wanted.
"""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator
from typing import Any

from motionpiece.datasets.readers.protocol import BadFileError, library
from motionpiece.datasets.readers.stored import StoredFile

_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_FIRST_FIELD, _SECOND_FIELD = 0x0A, 0x12  # The tags of fields that have a length.


class Records:
    def __init__(self, file: StoredFile) -> None:
        self._feature = _feature_class()
        self._crc = library("google_crc32c", "rlds", "RLDS").value
        self._file, self._stream = file, file.buffered()

    def spans(self) -> Iterator[range]:
        """Where the bytes of each record lie."""
        position = 0
        while position < self._file.size:
            self._stream.seek(position)
            header = self._stream.read(_HEADER.size).ljust(_HEADER.size, b"\0")
            length, checksum = _HEADER.unpack(header)
            span = range(position + _HEADER.size, position + _HEADER.size + length)
            if span.stop + _CHECKSUM.size > self._file.size or not self._agrees(
                header[:8], checksum
            ):
                reason = f"damaged or truncated: there is no whole record at byte {position:,}"
                raise BadFileError(self._file.location, reason)
            yield span
            position = span.stop + _CHECKSUM.size

    def check(self, span: range) -> None:
        """Compares a record with its checksum. That reads all of it."""
        self._stream.seek(span.start)
        content = self._stream.read(len(span))
        if not self._agrees(content, *_CHECKSUM.unpack(self._stream.read(_CHECKSUM.size))):
            raise BadFileError(self._file.location, "the record does not match its checksum")

    def features(self, span: range, keys: Collection[str]) -> dict[str, Any]:
        """The values that a record has under these keys: floats, integers or byte strings."""
        stream, found = self._stream, dict[str, Any]()
        stream.seek(span.start)
        self._length(_FIRST_FIELD, span)  # Of all features together.
        while len(found) < len(keys) and stream.tell() < span.stop:
            end = self._length(_FIRST_FIELD, span) + stream.tell()
            key = stream.read(self._length(_FIRST_FIELD, span)).decode()
            if key in keys:
                feature = self._feature.FromString(stream.read(self._length(_SECOND_FIELD, span)))
                found[key] = next((values.value for _, values in feature.ListFields()), [])
            stream.seek(end)
        return found

    def _length(self, tag: int, span: range) -> int:
        """Reads the start of a field, which must have this tag and end within the record."""
        length = 0
        if self._stream.read(1)[0] == tag:
            for shift in range(0, 64, 7):
                byte = self._stream.read(1)[0]
                length |= (byte & 0x7F) << shift
                if byte < 0x80 and self._stream.tell() + length <= span.stop:
                    return length
        raise BadFileError(self._file.location, "the record is not a tf.train.Example")

    def _agrees(self, content: bytes, stated: int) -> bool:
        """Writers without a library for the checksum state 0."""
        crc = self._crc(content)
        return stated in (0, ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _feature_class() -> Any:
    """`tf.train.Feature`, in a pool of its own, so that it cannot clash with TensorFlow's."""
    descriptor_pb2, descriptor_pool, message_factory = (
        library(f"google.protobuf.{module}", "rlds", "RLDS")
        for module in ("descriptor_pb2", "descriptor_pool", "message_factory")
    )
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="feature.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature")
    kinds = {"Bytes": field.TYPE_BYTES, "Float": field.TYPE_FLOAT, "Int64": field.TYPE_INT64}
    for number, (name, kind) in enumerate(kinds.items(), 1):
        values = file.message_type.add(name=name)
        values.field.add(name="value", number=1, type=kind, label=field.LABEL_REPEATED)
        feature.field.add(name=name.lower(), number=number, type=field.TYPE_MESSAGE, type_name=name)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Feature"))
