"""Work to hand to `worker.run`. Only the worker pays for importing the libraries behind it."""

from lilith.documents.document import Document, UnreadableError


def read_pages(data: bytes, pages: str) -> Document:
    from lilith.documents.pdf import read_pdf

    return read_pdf(data, pages)


def render_pages(data: bytes, pages: str, most: int) -> dict[int, bytes]:
    from lilith.documents.pdf import page_numbers, render_page

    if len(numbers := page_numbers(data, pages or "1")) > most:
        raise UnreadableError(f"at most {most} pages can be rendered at once")
    return {number: render_page(data, number) for number in numbers}


def extract(data: bytes, path: str) -> bytes:
    from lilith.documents import archive

    return archive.extract(data, path)
