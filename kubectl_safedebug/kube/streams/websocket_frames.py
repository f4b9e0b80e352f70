"""Websocket frames, to bytes and back.

websocket-client reads each frame in several small steps and masks at half the speed, which would decide how fast a
large copy goes. The tests hold this codec against that one.
"""

import os
from functools import cache

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
_OPCODES = {CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG}
_LAST, _MASKED = 0x80, 0x80


def encode(opcode: int, payload: bytes) -> bytearray:
    """As a client must send it: masked."""
    size, key = len(payload), os.urandom(4)
    code, width = (size, 0) if size < 126 else (126, 2) if size < 1 << 16 else (127, 8)
    frame = bytearray([_LAST | opcode, _MASKED | code]) + (size.to_bytes(width) if width else b"") + key
    start = len(frame)
    frame += payload
    for offset, byte in enumerate(key, start):
        frame[offset::4] = frame[offset::4].translate(_xor_table(byte))
    return frame


@cache
def _xor_table(key: int) -> bytes:
    return bytes(byte ^ key for byte in range(256))


def decode(data: memoryview) -> tuple[int, memoryview, memoryview] | None:
    """The opcode and payload of a server's first frame, and what follows it. None if it is not whole yet."""
    if len(data) < 2:
        return None
    opcode, size, start = data[0] & ~_LAST, data[1], 2
    if opcode not in _OPCODES or size & _MASKED:
        raise OSError("what arrived was not a websocket frame")
    if size >= 126:
        start = 4 if size == 126 else 10
        size = int.from_bytes(data[2:start])
    end = start + size
    return (opcode, data[start:end], data[end:]) if end <= len(data) else None
