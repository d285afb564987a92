"""Protobuf's numbers and lengths: seven bits to a byte, lowest first, with the top bit set on all but the last."""

import functools

VARINT = rb"[\x80-\xff]*[\x00-\x7f]"


@functools.lru_cache(maxsize=2**12)
def varint(number: int) -> bytes:
    """Encode a number that is not negative as a varint."""
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@functools.lru_cache(maxsize=2**16)
def varint_value(content: bytes) -> int:
    """Decode the low 32 bits of a varint, which is all that ids and lengths have. Empty bytes give 0."""
    return sum((byte & 127) << 7 * place for place, byte in enumerate(content[:5])) & 0xFFFFFFFF


def field(key: bytes, content: bytes) -> bytes:
    """Return a length-delimited protobuf field: its key, the length of its content, and the content."""
    return key + varint(len(content)) + content
