"""How large an Arrow file is once unpacked, which pyarrow can say only by unpacking it.

Each compressed buffer starts with its unpacked length. They are listed in FlatBuffers, which pyarrow verifies.
"""

import struct
from collections.abc import Iterator

import pyarrow as pa

FILE_MAGIC = b"ARROW1"

# Field numbers in Arrow's File.fbs and Message.fbs.
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_MESSAGE_HEADER, _DICTIONARY_BATCH, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3


def unpacked_sizes(content: pa.Buffer) -> Iterator[int]:
    """Of each compressed buffer, as it claims. Arrow unpacks no more than that."""
    for message in _messages(content):
        if message.type not in ("record batch", "dictionary"):
            continue
        metadata = message.metadata
        batch = _field(metadata, _follow(metadata, 0), _MESSAGE_HEADER)
        if message.type == "dictionary":
            batch = _field(metadata, batch, _DICTIONARY_BATCH)
        if _field(metadata, batch, _BATCH_COMPRESSION):
            body = message.body
            for offset, length in _structs(metadata, _field(metadata, batch, _BATCH_BUFFERS), "<qq"):
                if length and body:
                    yield max(0, *struct.unpack_from("<q", body, offset))


def _messages(content: pa.Buffer) -> Iterator[pa.Message]:
    if content[: len(FILE_MAGIC)] != FILE_MAGIC:
        yield from pa.ipc.MessageReader.open_stream(content)
        return
    pa.ipc.open_file(content)  # verifies the footer
    end = len(content) - len(FILE_MAGIC) - 4
    footer = content[end - _follow(content[end:], 0) : end]
    for blocks in _FOOTER_DICTIONARIES, _FOOTER_BATCHES:
        for (offset,) in _structs(footer, _field(footer, _follow(footer, 0), blocks), "<q16x"):
            yield pa.ipc.read_message(content[offset:])


def _follow(buffer: pa.Buffer, at: int) -> int:
    return at + int(struct.unpack_from("<I", buffer, at)[0])


def _field(buffer: pa.Buffer, table: int, number: int) -> int:
    """Where a field of a table points, or 0 if either is absent."""
    if not table:
        return 0
    fields = table - struct.unpack_from("<i", buffer, table)[0]
    entry = 4 + 2 * number
    is_listed = entry < struct.unpack_from("<H", buffer, fields)[0]
    offset = struct.unpack_from("<H", buffer, fields + entry)[0] if is_listed else 0
    return offset and _follow(buffer, table + offset)


def _structs(buffer: pa.Buffer, vector: int, layout: str) -> Iterator[tuple[int, ...]]:
    count = struct.unpack_from("<I", buffer, vector)[0] if vector else 0
    return (struct.unpack_from(layout, buffer, vector + 4 + n * struct.calcsize(layout)) for n in range(count))
