"""Mail with its attachments, and web pages saved as MHTML, which is the same format."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace
from email import message_from_bytes, policy
from email.headerregistry import HeaderRegistry
from email.message import Message
from functools import partial
from pathlib import PurePosixPath

from lilith.documents import file_types
from lilith.documents.archives import Member, Reader, plain_path, read_members
from lilith.documents.document import Allowance, Document, counted
from lilith.documents.file_types import decode, text_in
from lilith.documents.html.markdown import html_to_markdown

SHOWN_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
ENCODING = "Content-Transfer-Encoding"
BODY_TYPES = ("text/plain", "text/html")
ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
SOFT_BREAK = re.compile(r"(?<!^--) \n(?=[^\n>])", re.MULTILINE)
POLICY = policy.default.clone(utf8=True, refold_source="none")
# Parsing an address or a date would drop what is malformed in it, so headers are read as text.
AS_TEXT = HeaderRegistry(use_default_map=False)


def read_mail(data: bytes, name: str, allowance: Allowance, reader: Reader) -> Document:
    message = _parse(data)
    lines = [f"{key}: {text}" for key in SHOWN_HEADERS for text in _headers(message, key)]
    if is_page := _is_saved_page(message):
        lines += [f"Saved from: {url}" for url in _headers(message, "Snapshot-Content-Location")]
    if message.get_content_type() in ENCRYPTED_TYPES:
        lines.append("[The message is encrypted or sealed by a signature, and is not read.]")
    bodies = [_body(part) for part in _parts(message) if _is_body(part, is_page)]
    text = "\n\n".join(filter(None, ["\n".join(lines), *bodies])) or "[It has no text.]"
    if is_page or not (attachments := _attachments(message)):
        return Document(text)
    allowance.spend(len(attachments), sum(attachment.size for attachment in attachments))
    heading = f"It has {counted(len(attachments), 'attachment')}."
    attached = read_members(heading, attachments, name, allowance, reader)
    return replace(attached, text=f"{text}\n\n{attached.text}")


def attachments_of(data: bytes) -> list[Member]:
    return _attachments(_parse(data))


def _parse(data: bytes) -> Message:
    if file_types.binary_kind(data) == "outlook":
        from lilith.documents.outlook import as_mime

        data = as_mime(data)
    elif data.startswith(file_types.BOMS):  # saved again by a text editor
        data = decode(data).encode()
    return message_from_bytes(data.lstrip(), policy=POLICY)


def _headers(message: Message, name: str) -> Iterator[str]:
    for key, written in message.raw_items():
        if key.lower() == name.lower():
            text = text_in(written.encode(errors="surrogateescape"))
            yield " ".join(AS_TEXT(key, text.replace("\n", "")).split())


def _is_saved_page(message: Message) -> bool:
    return message.get_content_type() == "multipart/related" and not (
        "To" in message or "Received" in message
    )


def _parts(part: Message) -> Iterator[Message]:
    """The texts and files of a message in order, with one version of a text that has several."""
    inner = part.get_payload()
    if part.get_content_maintype() != "multipart" or not isinstance(inner, list):
        yield part
        return
    leaves = [list(_parts(child)) for child in inner if isinstance(child, Message)]
    if part.get_content_subtype() != "alternative":
        yield from (leaf for group in leaves for leaf in group)
        return
    # Versions go from the plainest to the richest, and only the richest keeps tables and links.
    worded = (g for g in reversed(leaves) if any(_is_body(leaf) and _body(leaf) for leaf in g))
    chosen = next(worded, None)
    for group in leaves:
        yield from (leaf for leaf in group if group is chosen or not _is_body(leaf))


def _is_body(part: Message, in_page: bool = False) -> bool:
    if part.get_content_disposition() == "attachment" or (part.get_filename() and not in_page):
        return False
    # A multipart message whose boundary is missing has no parts, and is shown as it stands.
    return part.get_content_type() in BODY_TYPES or part.get_content_maintype() == "multipart"


def _body(part: Message) -> str:
    charset = part.get_content_charset("us-ascii")  # which is often claimed for any text
    text = text_in(_content(part), "" if charset == "us-ascii" else f"charset={charset}")
    if part.get_content_subtype() == "html":
        return html_to_markdown(text, next(_headers(part, "Content-Location"), "")).strip()
    if str(part.get_param("format")).lower() == "flowed":
        text = SOFT_BREAK.sub("" if str(part.get_param("delsp")).lower() == "yes" else " ", text)
    return text.strip()


def _content(part: Message) -> bytes:
    if encoding := str(part.get(ENCODING, "")).strip().lower():
        part.replace_header(ENCODING, encoding)  # with a space after it, nothing would be decoded
    if isinstance(content := part.get_payload(decode=True), bytes):
        return content
    inner = b"".join(one.as_bytes() for one in part.get_payload() if isinstance(one, Message))
    # The standard forbids encoding an attached mail, so the parser leaves one that is encoded.
    return base64.b64decode(inner) if encoding == "base64" else inner


def _attachments(message: Message) -> list[Member]:
    found: dict[str, Member] = {}
    for number, part in enumerate((p for p in _parts(message) if not _is_body(p)), 1):
        suffix = mimetypes.guess_extension(part.get_content_type()) or ""
        name = PurePosixPath(plain_path(part.get_filename("")) or f"attachment-{number}{suffix}")
        while str(name) in found:
            name = name.with_stem(f"{name.stem}-{number}")
        content = _content(part)
        found[str(name)] = Member(str(name), len(content), partial(bytes, content))
    return list(found.values())
