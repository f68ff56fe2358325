"""Bytes to text."""

import threading

_detecting = threading.Lock()  # or each thread that comes first unpacks chardet's 25 MB of tables


def decode(data: bytes) -> str:
    """The text of a file that does not declare its encoding."""
    return data.decode(encoding_of(data), errors="replace")


def encoding_of(data: bytes) -> str:
    import chardet

    with _detecting:
        found = chardet.detect(
            data,
            max_bytes=max(len(data), 1),  # by default an accent late in the file is not seen
            encoding_era=chardet.EncodingEra.MODERN_WEB,  # short texts fit DOS code pages by chance
            exclude_encodings=("hz", "utf-7"),  # and so does plain ASCII these two
            prefer_superset=True,
            compat_names=False,
        )
    return found["encoding"] or "utf-8"
