"""PDF files. PDFium is not thread-safe: call these modules through `lilith.documents.worker`."""
