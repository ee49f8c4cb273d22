"""Image sizes by the ten thousand. Opening each file with Pillow would take a fifth of a conversion."""

import os
import struct
from pathlib import Path

from toolkit.base.images import image_size_wh

_HEAD_BYTES = 4096
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)


def quick_size_wh(path: str) -> tuple[int, int]:
    """As `image_size_wh`, to which it leaves all but PNG and JPEG files that cannot hold a rotation."""
    try:
        descriptor = os.open(path, _READ)
        try:
            head = os.read(descriptor, _HEAD_BYTES)
        finally:
            os.close(descriptor)
        size_wh = _png_size_wh(head) if head.startswith(b"\x89PNG") else _jpeg_size_wh(head)
    except (OSError, struct.error):
        size_wh = None
    return size_wh if size_wh and 0 < min(size_wh) <= max(size_wh) <= 8000 else image_size_wh(Path(path))


def _png_size_wh(head: bytes) -> tuple[int, int] | None:
    before, found, _ = head.partition(b"IDAT")
    return struct.unpack_from(">II", head, 16) if found and b"xif" not in before.lower() else None


def _jpeg_size_wh(head: bytes) -> tuple[int, int] | None:
    at = 2
    while head.startswith(b"\xff\xd8"):
        lead, marker, length = struct.unpack_from(">BBH", head, at)
        if lead != 0xFF or marker in (0xE1, 0xFF):  # EXIF or XMP, or padding
            break
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", head, at + 5)
            return width, height
        at += 2 + length
    return None
