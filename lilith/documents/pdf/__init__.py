"""PDF files. PDFium is not thread-safe: call these through `lilith.documents.worker`."""

from lilith.documents.pdf.reader import read_pdf, render_page

__all__ = ["read_pdf", "render_page"]
