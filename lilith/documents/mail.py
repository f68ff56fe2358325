"""Reading mail with its attachments, mailboxes (mbox), and web pages saved as MHTML."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace
from email import message_from_bytes, policy
from email.headerregistry import HeaderRegistry
from email.message import Message
from functools import partial
from itertools import filterfalse
from pathlib import PurePosixPath

from lilith.documents import file_types
from lilith.documents.archives import Member, MemberReader, plain_path, read_members
from lilith.documents.document import Allowance, Document, counted
from lilith.documents.file_types import decode, text_in
from lilith.documents.html.markdown import html_to_markdown

SHOWN_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
ENCODING_HEADER = "Content-Transfer-Encoding"
BODY_TYPES = ("text/plain", "text/html")
ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
SOFT_BREAK = re.compile(r"(?<!^--) \n(?=[^\n>])", re.MULTILINE)
ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)  # a mailbox puts ">" before such a line
POLICY = policy.default.clone(utf8=True, refold_source="none")
# Parsing an address or a date would drop what is malformed in it, so headers are read as text.
AS_TEXT = HeaderRegistry(use_default_map=False)


def read_mail(data: bytes, name: str, allowance: Allowance, reader: MemberReader) -> Document:
    """Return a mail's headers and body, then the text that `reader` gives each attachment.

    A mailbox is read as an archive of its messages.
    """
    messages = _mailbox_messages(data)
    if len(messages) > 1:
        heading = f"Mailbox of {counted(len(messages), 'message')}."
        return read_members(heading, messages, name, allowance, reader, whole=True)
    if messages:
        data = messages[0].read()
    message = _parse(data)
    is_page = _is_saved_page(message)
    text = _message_text(message, is_page)
    if is_page:
        return Document(text)
    attachments = _attachments(message)
    if not attachments:
        return Document(text)
    allowance.spend(len(attachments), sum(attachment.size for attachment in attachments))
    heading = f"It has {counted(len(attachments), 'attachment')}."
    attached = read_members(heading, attachments, name, allowance, reader)
    return replace(attached, text=f"{text}\n\n{attached.text}")


def files_in_mail(data: bytes) -> list[Member]:
    """Return the files attached to a MIME or Outlook message, or the messages of a mailbox."""
    messages = _mailbox_messages(data)
    return messages if len(messages) > 1 else _attachments(_parse(data))


def _mailbox_messages(data: bytes) -> list[Member]:
    """Return the messages of an mbox as files, or none if the data is no mbox."""
    if not file_types.is_mailbox(data):
        return []
    pieces = file_types.ENVELOPE.split(file_types.plain_mailbox(data))
    messages = []
    for number, stored in enumerate(pieces[1:], 1):
        unescape = partial(ESCAPED_FROM.sub, rb"\1", stored)
        messages.append(Member(f"message-{number}.eml", len(stored), unescape))
    return messages


def _message_text(message: Message, is_page: bool) -> str:
    """Return the headers that a mail program shows, followed by the body."""
    lines = []
    for key in SHOWN_HEADERS:
        for text in _headers(message, key):
            lines.append(f"{key}: {text}")
    if is_page:
        for url in _headers(message, "Snapshot-Content-Location"):
            lines.append(f"Saved from: {url}")
    if message.get_content_type() in ENCRYPTED_TYPES:
        lines.append("[The message is encrypted or sealed by a signature, and is not read.]")
    bodies = [_body(part) for part in _parts(message) if _is_body(part, is_page)]
    return "\n\n".join(filter(None, ["\n".join(lines), *bodies])) or "[It has no text.]"


def _parse(data: bytes) -> Message:
    """Parse a MIME or Outlook message."""
    if file_types.binary_kind(data) == "outlook":
        from lilith.documents.outlook import as_mime

        data = as_mime(data)
    elif data.startswith(file_types.BOMS):  # saved again by a text editor
        data = decode(data).encode()
    return message_from_bytes(data.lstrip(), policy=POLICY)


def _headers(message: Message, name: str) -> Iterator[str]:
    """Yield the decoded value of each header with this name, on one line."""
    for key, written in message.raw_items():
        if key.lower() == name.lower():
            text = text_in(written.encode(errors="surrogateescape"))
            yield " ".join(AS_TEXT(key, text.replace("\n", "")).split())


def _is_saved_page(message: Message) -> bool:
    """Return whether the message is a web page saved as MHTML, not a mail that was sent."""
    was_sent = "To" in message or "Received" in message
    return message.get_content_type() == "multipart/related" and not was_sent


def _parts(part: Message) -> Iterator[Message]:
    """Yield a message's texts and files in order, with one version of a text that has several."""
    inner = part.get_payload()
    if part.get_content_maintype() != "multipart" or not isinstance(inner, list):
        yield part
        return
    groups = [list(_parts(child)) for child in inner if isinstance(child, Message)]
    if part.get_content_subtype() != "alternative":
        for group in groups:
            yield from group
        return
    # Versions go from the plainest to the richest, and only the richest keeps tables and links.
    chosen = next(filter(_has_text, reversed(groups)), None)
    for group in groups:
        for leaf in group:
            if group is chosen or not _is_body(leaf):
                yield leaf


def _has_text(parts: list[Message]) -> bool:
    return any(_is_body(part) and _body(part) for part in parts)


def _is_body(part: Message, in_page: bool = False) -> bool:
    """Return whether a part is text to show, not an attachment."""
    if part.get_content_disposition() == "attachment" or (part.get_filename() and not in_page):
        return False
    # A multipart message whose boundary is missing has no parts, and is shown as it stands.
    return part.get_content_type() in BODY_TYPES or part.get_content_maintype() == "multipart"


def _body(part: Message) -> str:
    """Return the decoded text of a body part, with HTML as Markdown."""
    charset = part.get_content_charset("us-ascii")  # which is often claimed for any text
    text = text_in(_content(part), "" if charset == "us-ascii" else f"charset={charset}")
    if part.get_content_subtype() == "html":
        return html_to_markdown(text, next(_headers(part, "Content-Location"), "")).strip()
    if str(part.get_param("format")).lower() == "flowed":
        deletes_space = str(part.get_param("delsp")).lower() == "yes"
        text = SOFT_BREAK.sub("" if deletes_space else " ", text)
    return text.strip()


def _content(part: Message) -> bytes:
    """Return a part's bytes, with its transfer encoding undone."""
    if encoding := str(part.get(ENCODING_HEADER, "")).strip().lower():
        part.replace_header(
            ENCODING_HEADER, encoding
        )  # with a space after it, nothing would be decoded
    content = part.get_payload(decode=True)
    if isinstance(content, bytes):
        return content
    inner = b"".join(one.as_bytes() for one in part.get_payload() if isinstance(one, Message))
    # The standard forbids encoding an attached mail, so the parser leaves one that is encoded.
    return base64.b64decode(inner) if encoding == "base64" else inner


def _attachments(message: Message) -> list[Member]:
    """Return a message's attachments, each under a name that no other has."""
    found: dict[str, Member] = {}
    for number, part in enumerate(filterfalse(_is_body, _parts(message)), 1):
        suffix = mimetypes.guess_extension(part.get_content_type()) or ""
        name = PurePosixPath(plain_path(part.get_filename("")) or f"attachment-{number}{suffix}")
        while str(name) in found:
            name = name.with_stem(f"{name.stem}-{number}")
        content = _content(part)
        found[str(name)] = Member(str(name), len(content), partial(bytes, content))
    return list(found.values())
