"""Protobuf's numbers and lengths: seven bits to a byte, lowest first, with the top bit set on all but the last."""

import functools

VARINT = rb"[\x80-\xff]*[\x00-\x7f]"


@functools.lru_cache(maxsize=2**12)
def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@functools.lru_cache(maxsize=2**16)
def number_of(content: bytes) -> int:
    """Its low 32 bits, which is all that ids and lengths have. No bytes are 0."""
    return sum((byte & 127) << 7 * place for place, byte in enumerate(content[:5])) & 0xFFFFFFFF


def field(key: bytes, content: bytes) -> bytes:
    return key + varint(len(content)) + content
