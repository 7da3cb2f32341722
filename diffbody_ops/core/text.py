"""Text files, as editors and spreadsheets save them."""

import charset_normalizer

from .errors import DiffBodyError


def decoded(data: bytes, what: str) -> str:
    """UTF-8, UTF-16 with its byte order mark, or Windows' Western code page."""
    # Tables of numbers look like noise to its judge of prose, so no amount of that rules one out.
    text = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100
    ).best()
    if text is None or "\0" in str(text):
        raise DiffBodyError(f"{what} is not plain text. Export it again, in UTF-8.")
    return str(text)
