"""A snapshot as MessagePack, with its bulk cut into pages so that only changed pages are written."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

PAGE_BYTES = 32_768
_ARRAY, _SPARSE_ARRAY = 1, 2
_LEAST_SPARSE_BYTES, _MOST_SPARSE_SHARE = 4 * PAGE_BYTES, 1 / 8
"""A large array is written as sparse if at most this share of its words are not 0, as in a hashed table."""

Pages = dict[bytes, bytes | memoryview]
"""The pages of a snapshot's arrays, by their digests."""


class Encoded:
    """A part of a snapshot that has been encoded already, and is written as it is."""

    def __init__(self, document: bytes, pages: Mapping[bytes, bytes | memoryview]) -> None:
        self.document = document
        self.pages: Pages = {name: bytes(page) for name, page in pages.items()}


def digest(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def encode(snapshot: object, name_of: Callable[[memoryview], bytes] = digest) -> tuple[bytes, Pages]:
    """Encode a snapshot as a document and its pages.

    An array becomes extension 1: its dtype, its shape, and the digests of its pages. A sparse one becomes
    extension 2: its dtype, its shape, and the digests for the places and the values of its words of 8 bytes.
    """
    pages: Pages = {}

    def paged(array: NDArray[Any]) -> list[bytes]:
        content = array.view(np.uint8).data
        own = [content[start : start + PAGE_BYTES] for start in range(0, len(content), PAGE_BYTES)]
        pages.update(zip(digests := list(map(name_of, own)), own, strict=True))
        return digests

    def extension(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Encoded):
            pages.update(value.pages)
            return msgspec.Raw(value.document)
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"{type(value).__name__} is not plain data")
        content, code = np.ascontiguousarray(value).reshape(-1), _ARRAY
        parts = [content]
        if content.nbytes >= _LEAST_SPARSE_BYTES and not content.nbytes % 8:
            used = np.count_nonzero(words := content.view("<u8"))
            if used <= _MOST_SPARSE_SHARE * len(words):
                places = np.flatnonzero(words != 0) if used else np.empty(0, np.intp)
                parts, code = [places.astype("<u4"), words[places]], _SPARSE_ARRAY
        described = (value.dtype.str, value.shape, *map(paged, parts))
        return msgspec.msgpack.Ext(code, msgspec.msgpack.encode(described))

    return msgspec.msgpack.encode(snapshot, enc_hook=extension), pages


def decode(document: bytes, page: Callable[[bytes], bytes | memoryview]) -> Any:
    def array(code: int, content: memoryview) -> object:
        dtype, shape, *paged = msgspec.msgpack.decode(content)
        parts = [bytearray().join(map(page, digests)) for digests in paged]
        if code == _ARRAY:
            return np.frombuffer(parts[0], dtype).reshape(shape)
        whole = np.zeros(shape, dtype)
        whole.reshape(-1).view("<u8")[np.frombuffer(parts[0], "<u4")] = np.frombuffer(parts[1], "<u8")
        return whole

    return msgspec.msgpack.decode(document, ext_hook=array)
