"""An Outlook message (.msg), written out as ordinary mail so that one reader serves both."""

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
    with OleFileIO(io.BytesIO(data)) as file:
        return _mail(Storage.from_ole(file)).as_bytes()


def _mail(storage: Storage) -> EmailMessage:
    message, headers = Message(storage), HeaderRegistry()
    for name in ("From", "Date", *RECIPIENTS):  # an Exchange address is not an internet one
        headers.map_to_type(name, UnstructuredHeader)  # type: ignore[arg-type]
    mail = EmailMessage(policy.default.clone(header_factory=headers))
    for name, text in _headers(message):
        if text := " ".join((text or "").replace("\0", "").split()):
            mail[name] = text
    mail["MIME-Version"] = "1.0"
    text, subtype = _body(message)
    mail.set_content(text.rstrip("\0"), subtype=subtype)
    for attached in storage.iter_attachment_storages():
        _attach(mail, attached)
    return mail


def _headers(message: Message) -> Iterator[tuple[str, str | None]]:
    stated = message.properties
    yield "From", message.sender or stated.str_prop_value(constants.PID_SENDER_NAME)
    for header, (kind, names) in RECIPIENTS.items():
        people = [
            f"{one.name} <{one.email_address}>" if one.email_address else one.name
            for one in message.recipients
            if (one.properties.int_prop_value(constants.PID_RECIPIENT_TYPE) or 1) == kind
        ]
        yield header, ", ".join(people) or stated.str_prop_value(names)
    sent = message.sent_date or stated.date_prop_value(constants.PID_MESSAGE_DELIVERY_TIME)
    if sent and sent.year >= EARLIEST_YEAR:
        yield "Date", sent.isoformat(" ")
    yield "Subject", message.subject


def _body(message: Message) -> tuple[str, str]:
    """The text, and whether it is html or plain."""
    stated = message.properties
    if html := stated.binary_prop_value(constants.PID_HTML):
        known = stated.int_prop_value(constants.PID_INTERNET_CODEPAGE)
        return text_in(html, f"charset={stated.body_encoding}" if known else ""), "html"
    if html_text := stated.str_prop_value(constants.PID_BODY_HTML):
        return html_text, "html"
    if not message.body and (rtf := stated.binary_prop_value(constants.PID_RTF_COMPRESSED)):
        return read_rtf(decompress(rtf)).text, "plain"
    return message.body or "", "plain"


def _attach(mail: EmailMessage, storage: Storage) -> None:
    file = Attachment(storage)
    names = (constants.PID_ATTACH_FILENAME, constants.PID_DISPLAY_NAME)
    name = file.file_name or next(filter(None, map(file.properties.str_prop_value, names)), "")
    name, content = " ".join(name.replace("\0", "").split()), file.file_bytes or b""
    for inner in storage.storages:
        if inner.name == ATTACHED_MESSAGE and any(s.name == PROPERTIES for s in inner.streams):
            name, content = f"{name or 'message'}.eml", _mail(_as_outermost(inner)).as_bytes()
    mail.add_attachment(content, "application", "octet-stream", filename=name or None)


def _as_outermost(storage: Storage) -> Storage:
    """oxmsg reads only an outermost message, whose properties start 8 bytes later."""
    streams = [
        replace(stream, bytes_=bytes(8) + stream.bytes_) if stream.name == PROPERTIES else stream
        for stream in storage.streams
    ]
    return replace(storage, streams=tuple(streams))
