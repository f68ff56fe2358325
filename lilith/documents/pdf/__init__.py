"""PDF files. PDFium is not thread-safe: call these through `lilith.documents.worker`."""

from lilith.documents.pdf.reader import page_numbers, read_pdf, render_page

__all__ = ["page_numbers", "read_pdf", "render_page"]
