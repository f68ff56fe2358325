"""Converting an Outlook message (.msg) to MIME, so that the mail reader can read it."""

import io
from collections.abc import Iterator
from dataclasses import replace
from email import policy
from email.headerregistry import HeaderRegistry, UnstructuredHeader
from email.message import EmailMessage

from compressed_rtf import decompress
from olefile import OleFileIO
from oxmsg import Message
from oxmsg.attachment import Attachment
from oxmsg.domain import constants
from oxmsg.storage import Storage

from lilith.documents.document import Allowance
from lilith.documents.file_types import text_in
from lilith.documents.office.blocks import EARLIEST_YEAR
from lilith.documents.office.legacy import read_rtf

RECIPIENTS = {  # each header's type of recipient, and the property that lists their names
    "To": (1, constants.PID_DISPLAY_TO),
    "Cc": (2, constants.PID_DISPLAY_CC),
    "Bcc": (3, constants.PID_DISPLAY_BCC),
}
PROPERTIES = "__properties_version1.0"
ATTACHED_MESSAGE = "__substg1.0_3701000D"


def as_mime(data: bytes) -> bytes:
    """Return an Outlook message, with its attachments, as the bytes of an ordinary mail."""
    with OleFileIO(io.BytesIO(data)) as file:
        return _mail(Storage.from_ole(file)).as_bytes()


def _mail(storage: Storage) -> EmailMessage:
    """Build a mail from the storage of one Outlook message."""
    message = Message(storage)
    headers = HeaderRegistry()
    for name in ("From", "Date", *RECIPIENTS):  # an Exchange address is not an internet one
        headers.map_to_type(name, UnstructuredHeader)  # type: ignore[arg-type]
    mail = EmailMessage(policy.default.clone(header_factory=headers))
    for name, text in _headers(message):
        if line := _one_line(text or ""):
            mail[name] = line
    mail["MIME-Version"] = "1.0"
    text, subtype = _body(message)
    mail.set_content(text.rstrip("\0"), subtype=subtype)
    for attached in storage.iter_attachment_storages():
        _attach(mail, attached)
    return mail


def _headers(message: Message) -> Iterator[tuple[str, str | None]]:
    """Yield the name and value of each header that a mail program shows."""
    stated = message.properties
    yield "From", message.sender or stated.str_prop_value(constants.PID_SENDER_NAME)
    for header, (kind, names) in RECIPIENTS.items():
        people = []
        for recipient in message.recipients:
            if (recipient.properties.int_prop_value(constants.PID_RECIPIENT_TYPE) or 1) != kind:
                continue
            if recipient.email_address:
                people.append(f"{recipient.name} <{recipient.email_address}>")
            else:
                people.append(recipient.name)
        yield header, ", ".join(people) or stated.str_prop_value(names)
    sent = message.sent_date or stated.date_prop_value(constants.PID_MESSAGE_DELIVERY_TIME)
    if sent and sent.year >= EARLIEST_YEAR:
        yield "Date", sent.isoformat(" ")
    yield "Subject", message.subject


def _body(message: Message) -> tuple[str, str]:
    """Return the message's text and its subtype, "html" or "plain"."""
    stated = message.properties
    if html := stated.binary_prop_value(constants.PID_HTML):
        known = stated.int_prop_value(constants.PID_INTERNET_CODEPAGE)
        return text_in(html, f"charset={stated.body_encoding}" if known else ""), "html"
    if html_text := stated.str_prop_value(constants.PID_BODY_HTML):
        return html_text, "html"
    if message.body:
        return message.body, "plain"
    if rtf := stated.binary_prop_value(constants.PID_RTF_COMPRESSED):
        return read_rtf(decompress(rtf), Allowance()).text, "plain"
    return "", "plain"


def _attach(mail: EmailMessage, storage: Storage) -> None:
    """Add an Outlook attachment to `mail`. An attached message becomes an .eml file."""
    file = Attachment(storage)
    names = (constants.PID_ATTACH_FILENAME, constants.PID_DISPLAY_NAME)
    name = file.file_name or next(filter(None, map(file.properties.str_prop_value, names)), "")
    name = _one_line(name)
    content = file.file_bytes or b""
    for inner in storage.storages:
        if inner.name == ATTACHED_MESSAGE and any(s.name == PROPERTIES for s in inner.streams):
            name = f"{name or 'message'}.eml"
            content = _mail(_as_outermost(inner)).as_bytes()
    mail.add_attachment(content, "application", "octet-stream", filename=name or None)


def _as_outermost(storage: Storage) -> Storage:
    """Return an attached message's storage in the layout of an outermost message.

    oxmsg reads only that layout, in which the properties start 8 bytes later.
    """
    streams = []
    for stream in storage.streams:
        if stream.name == PROPERTIES:
            stream = replace(stream, bytes_=bytes(8) + stream.bytes_)
        streams.append(stream)
    return replace(storage, streams=tuple(streams))


def _one_line(text: str) -> str:
    return " ".join(text.replace("\0", "").split())
