FROM docker.io/library/python:3.12-slim

RUN pip install --no-cache-dir \
    beautifulsoup4 lxml matplotlib numpy openpyxl pandas pillow pyarrow "pypdf[crypto]" \
    python-calamine scipy sympy trafilatura xlrd

USER 65534:65534
WORKDIR /workspace
