"""Small PDFs, written by hand so that a test decides what is drawn where and in what order."""


def text(x, y, words, size=10):
    escaped = words.replace("(", r"\(").replace(")", r"\)")
    return f"BT /F1 {size} Tf {x} {y} Td ({escaped}) Tj ET\n"


def lines(x, y, *rows, step=12):
    return "".join(text(x, y - step * n, row) for n, row in enumerate(rows))


PICTURE = f"q 90 0 0 90 50 50 cm BI /W 40 /H 40 /BPC 1 /CS /G /F /AHx ID {'5a' * 200}> EI Q\n"


def pdf(*pages, page_entries="", catalog_entries="", font_entries="", objects=()):
    """Each page is a content stream. `objects` are numbered from 4."""
    first = 4 + len(objects)
    kids = " ".join(f"{first + 2 * n} 0 R" for n in range(len(pages)))
    bodies = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog_entries} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding "
        f"{font_entries} >>",
        *objects,
    ]
    for n, content in enumerate(pages):
        bodies += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] {page_entries} "
            f"/Resources << /Font << /F1 3 0 R >> >> /Contents {first + 2 * n + 1} 0 R >>",
            f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        ]
    data, index = bytearray(b"%PDF-1.7\n"), ["0000000000 65535 f \n"]
    for number, body in enumerate(bodies, 1):
        index.append(f"{len(data):010} 00000 n \n")
        data += f"{number} 0 obj\n{body}\nendobj\n".encode("cp1252")
    trailer = f"trailer\n<< /Size {len(index)} /Root 1 0 R >>\nstartxref\n{len(data)}\n%%EOF\n"
    return bytes(data) + f"xref\n0 {len(index)}\n{''.join(index)}{trailer}".encode()


def grid(rows, y=700, xs=(72, 220, 320, 420), step=16):
    return "".join(
        text(x, y - step * n, cell)
        for n, row in enumerate(rows)
        for x, cell in zip(xs, row, strict=False)
        if cell
    )
