"""Locating a few data elements in a DICOM file, without decoding them.

pydicom takes 1 to 3 ms for a scanner's header, and 100 ms for an enhanced image's: too slow to
index a cohort. The encoding is that of DICOM PS3.5, section 7.
"""

import os
import struct
import zlib
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any, BinaryIO

# By tag: the value's bytes, or for a sequence a list of such dictionaries.
Elements = dict[int, Any]

TRANSFER_SYNTAX_TAG = 0x00020010

_PREFIX_OFFSET = 128
_INITIAL_READ_BYTES = 1 << 15
_MAX_HEADER_BYTES = 1 << 28
_UNDEFINED_LENGTH = 0xFFFFFFFF
_FIRST_DATASET_TAG = 0x00030000
_PIXEL_DATA_TAG = 0x7FE00010
_ITEM_TAG, _SEQUENCE_END_TAG = 0xFFFEE000, 0xFFFEE0DD
_BIG_ENDIAN_SYNTAX, _DEFLATED_SYNTAX = b"1.2.840.10008.1.2.2", b"1.2.840.10008.1.2.1.99"
_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_VRS = _LONG_VRS | _SHORT_VRS


@dataclass
class FileElements:
    """The requested elements of one file.

    Attributes:
        elements: Those found before the pixel data, or before the damage.
        byte_order: The `struct` prefix of their binary values.
        has_pixel_data: The file has a PixelData element.
        is_damaged: The header or the pixel data is truncated or malformed.
    """

    elements: Elements = field(default_factory=dict)
    byte_order: str = "<"
    has_pixel_data: bool = False
    is_damaged: bool = False


def read_elements(path: str, value_tags: Set[int], sequence_tags: Set[int]) -> FileElements | None:
    """Read a file up to its pixel data, and check that those are complete.

    Args:
        path: Any file. The preamble and the file meta information are optional.
        value_tags: The elements to keep; must include TRANSFER_SYNTAX_TAG.
        sequence_tags: The sequences whose items are searched for them too.

    Returns:
        The elements, or None if the file is not DICOM.

    Raises:
        OSError: The file cannot be read.
    """
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        content = file.read(_INITIAL_READ_BYTES)
        if content[_PREFIX_OFFSET : _PREFIX_OFFSET + 4] == b"DICM":
            offset = _PREFIX_OFFSET + 4
        elif content[:2] in (b"\x02\0", b"\x08\0") and content[3:4] == b"\0":
            offset = 0
        else:
            return None
        result = FileElements()
        try:
            _Parser(file, content, value_tags, sequence_tags).parse_file(offset, result)
        except (EOFError, struct.error, zlib.error, RecursionError):
            result.is_damaged = True
        return result if offset or result.elements else None


class _Parser:
    """Walks a file's elements, and extends `content` from the file as needed."""

    def __init__(
        self, file: BinaryIO, content: bytes, value_tags: Set[int], sequence_tags: Set[int]
    ) -> None:
        self._file, self._content = file, content
        self._value_tags, self._sequence_tags = value_tags, sequence_tags
        self._size = os.fstat(file.fileno()).st_size
        self._set_byte_order("<")

    def parse_file(self, offset: int, result: FileElements) -> None:
        elements = result.elements
        offset = self._parse_dataset(
            elements, offset, self._size, self._has_explicit_vr(offset), _FIRST_DATASET_TAG
        )
        syntax = elements.get(TRANSFER_SYNTAX_TAG, b"").strip(b"\0 ")
        if syntax == _DEFLATED_SYNTAX:
            deflated = self._read_until(self._size)[offset:]
            decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
            self._content = decompressor.decompress(deflated, _MAX_HEADER_BYTES)
            offset, self._size = 0, len(self._content)
        elif syntax == _BIG_ENDIAN_SYNTAX:
            result.byte_order = ">"
            self._set_byte_order(">")
        # The transfer syntax may be missing or wrong, so the first element decides.
        is_explicit = self._has_explicit_vr(offset)
        offset = self._parse_dataset(elements, offset, self._size, is_explicit, _PIXEL_DATA_TAG)
        if offset < self._size and self._read_item_header(offset)[0] == _PIXEL_DATA_TAG:
            result.has_pixel_data = True
            self._check_pixel_data(offset + (12 if is_explicit else 8))

    def _set_byte_order(self, byte_order: str) -> None:
        self._unpack_explicit = struct.Struct(f"{byte_order}HH2sH").unpack_from
        self._unpack_implicit = struct.Struct(f"{byte_order}HHL").unpack_from
        self._unpack_length = struct.Struct(f"{byte_order}L").unpack_from

    def _has_explicit_vr(self, offset: int) -> bool:
        return self._read_until(offset + 6)[offset + 4 : offset + 6] in _VRS

    def _parse_dataset(
        self, elements: Elements, offset: int, end: int, is_explicit: bool, stop_tag: int
    ) -> int:
        """Fill `elements`, and return the offset of `end` or of the first tag from `stop_tag`."""
        content, value_tags, sequence_tags = self._content, self._value_tags, self._sequence_tags
        unpack_explicit = self._unpack_explicit
        while offset < end:
            if offset + 12 > len(content):
                content = self._read_until(min(offset + 12, self._size))
            group, element, vr, length = unpack_explicit(content, offset)
            tag = group << 16 | element
            if tag >= stop_tag:
                return offset
            if is_explicit and vr in _SHORT_VRS:
                offset += 8
            elif is_explicit and vr in _LONG_VRS:
                (length,) = self._unpack_length(content, offset + 8)
                offset += 12
            else:
                (length,) = self._unpack_length(content, offset + 4)
                offset += 8
                if not (tag or length):
                    raise EOFError  # an interrupted copy often ends in zeros
            if length == _UNDEFINED_LENGTH or tag in sequence_tags:
                items = elements.setdefault(tag, []) if tag in sequence_tags else None
                offset = self._parse_items(items, offset, length, is_explicit and vr != b"UN")
                content = self._content
                continue
            if tag in value_tags:
                content = self._read_until(offset + length)
                elements[tag] = content[offset : offset + length]
            offset += length
        if offset > self._size:
            raise EOFError
        return offset

    def _parse_items(
        self, items: list[Elements] | None, offset: int, length: int, is_explicit: bool
    ) -> int:
        """Append a sequence's items to `items`, or skip them; return the offset after it."""
        end = offset + length
        while offset < end:
            tag, item_length = self._read_item_header(offset)
            offset += 8
            if tag == _SEQUENCE_END_TAG:
                break
            if tag != _ITEM_TAG:
                raise EOFError
            item: Elements = {}
            item_end = offset + item_length
            if item_length == _UNDEFINED_LENGTH:
                item_end = self._parse_dataset(item, offset, item_end, is_explicit, _ITEM_TAG) + 8
            elif items is not None:
                self._parse_dataset(item, offset, item_end, is_explicit, _ITEM_TAG)
            if items is not None:
                items.append(item)
            offset = item_end
        return offset

    def _check_pixel_data(self, offset: int) -> None:
        (length,) = self._unpack_length(self._read_bytes(offset - 4, 4))
        if length == _UNDEFINED_LENGTH:
            tag = _ITEM_TAG
            while tag == _ITEM_TAG:
                tag, length = self._read_item_header(offset)
                offset += 8 + length
            if tag != _SEQUENCE_END_TAG:
                raise EOFError
        elif offset + length > self._size:
            raise EOFError

    def _read_item_header(self, offset: int) -> tuple[int, int]:
        group, element, length = self._unpack_implicit(self._read_bytes(offset, 8))
        return group << 16 | element, length

    def _read_bytes(self, offset: int, count: int) -> bytes:
        if offset + count <= len(self._content):
            return self._content[offset : offset + count]
        self._file.seek(offset)
        return self._file.read(count)

    def _read_until(self, end: int) -> bytes:
        if end > len(self._content):
            if end > min(self._size, _MAX_HEADER_BYTES):
                raise EOFError
            self._file.seek(len(self._content))
            self._content += self._file.read(2 * end - len(self._content))
        return self._content
