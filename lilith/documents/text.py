"""Bytes to text."""


def decode(data: bytes) -> str:
    """The text of a file that does not declare its encoding."""
    import chardet

    found = chardet.detect(
        data,
        max_bytes=max(len(data), 1),  # by default an accent late in the file is not seen
        encoding_era=chardet.EncodingEra.MODERN_WEB,  # short texts fit DOS code pages by chance
        exclude_encodings=("hz", "utf-7"),  # and so does plain ASCII these two
        prefer_superset=True,
        compat_names=False,
    )
    return data.decode(found["encoding"] or "utf-8", errors="replace")
