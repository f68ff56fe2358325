import base64
from email.message import EmailMessage

import pytest
from compressed_rtf import compress

from lilith.documents.document import UnreadableError
from lilith.documents.formats import extract, is_quick, read
from tests.support.compound import compound, properties
from tests.support.packages import zipped

LOAVES = b"loaf,ordered\nrye,58\n"
SUBJECT, BODY, HTML, RTF, NAME, DATA = 0x37, 0x1000, 0x1013, 0x1009, 0x3707, 0x3701


def mail(text="The café pays 340 €.", **options):
    message = EmailMessage()
    message["From"], message["To"] = "Bäckerei <shop@bakery.example>", "orders@mill.example"
    message["Subject"] = "Commande pour la fête"
    message.set_content(text, **options)
    return message


def attach(message, data, name):
    message.add_attachment(data, "application", "octet-stream", filename=name)
    return message


@pytest.mark.parametrize(
    "data",
    [
        mail(cte="quoted-printable").as_bytes().replace(b"\n", b"\r\n"),
        mail(cte="base64", charset="cp1252").as_bytes(),
        mail().as_bytes().replace(b'charset="utf-8"', b'charset="us-ascii"'),
        mail().as_bytes().replace(b'charset="utf-8"', b'charset="unknown-8bit"'),
        mail().as_bytes().replace(b"=?utf-8?q?f=C3=AAte?=", "fête".encode()),
        mail().as_bytes().decode().encode("utf-16"),
        b"\xef\xbb\xbf\n" + mail().as_bytes(),
        b"From shop@bakery.example Tue Mar  4 09:12:00 2025\n" + mail().as_bytes(),
        mail("The café \npays 340 €.", params={"format": "flowed"}).as_bytes(),
        mail(cte="base64").as_bytes().replace(b"base64", b"BASE64 "),
    ],
    ids=range(10),
)
def test_a_mail_reads_alike_however_it_is_saved(data):
    assert not is_quick(data, "order.eml")
    assert read(data, "order.eml").text == (
        "From: Bäckerei <shop@bakery.example>\nTo: orders@mill.example\n"
        "Subject: Commande pour la fête\n\nThe café pays 340 €."
    )


def test_a_mail_is_known_without_its_suffix_and_a_note_is_not_taken_for_one():
    assert "MIME" not in read(mail().as_bytes(), "1741075920.M1").text
    note = "From: the mill\nWeight: 40 kg\n\nRye"
    assert read(note.encode(), "label").text == note


@pytest.mark.parametrize(("html", "shown"), [("<p>Rich</p>", "Rich"), ("<p> </p>", "Plain")])
def test_of_two_versions_the_richer_is_read_unless_it_is_empty(html, shown):
    message = mail("Plain")
    message.add_alternative(html, subtype="html")
    assert read(message.as_bytes(), "a.eml").text.endswith(f"fête\n\n{shown}")


def test_attachments_are_read_and_each_has_a_path_of_its_own():
    message = attach(attach(mail(), LOAVES, "../pâin.csv"), b"loaf\nspelt\n", "pâin.csv")
    attach(message, b"%PDF-1.7 cut", "bill.pdf")
    text = read(data := message.as_bytes(), "a.eml").text
    assert "# File pâin.csv\n## Table" in text and "2 | rye | 58" in text
    assert "- bill.pdf (12 bytes, not read: " in text
    assert (extract(data, "pâin.csv"), extract(data, "pâin-2.csv")) == (LOAVES, b"loaf\nspelt\n")


def test_a_forwarded_mail_is_read_down_to_its_own_attachment():
    outer, inner = mail("See below."), attach(mail(), zipped({"a.csv": LOAVES}), "b.zip")
    outer.add_attachment(inner)
    assert "2 | rye | 58" in read(outer.as_bytes(), "a.eml").text
    assert extract(outer.as_bytes(), "attachment-1.eml/b.zip/a.csv") == LOAVES


def test_a_forwarded_mail_that_is_encoded_against_the_standard():
    data = attach(mail("See below."), mail().as_bytes(), "first.eml").as_bytes()
    data = data.replace(b"application/octet-stream", b"message/rfc822")
    assert read(data, "a.eml").text.endswith("The café pays 340 €.")


def test_a_saved_page_has_whole_links_and_none_of_its_pictures_or_styles():
    page = base64.b64encode('<meta charset="koi8-r"><p>да <a href="b">next</a>'.encode("koi8-r"))
    data = (
        b'MIME-Version: 1.0\nContent-Type: multipart/related; boundary="x"\n\n--x\n'
        b"Content-Type: text/html\nContent-Location: https://example.org/notes/a\n"
        b"Content-Transfer-Encoding: base64\n\n%s\n--x\nContent-Type: text/css\n\np{}\n--x--\n"
    )
    assert read(data % page, "a.mht").text == "да [next](https://example.org/notes/b)"


def test_an_outlook_message_with_a_file_and_a_message_attached():
    inner = properties({SUBJECT: "First order", BODY: "Twelve sacks."}, 24)
    sender = {0x0C1A: "Bäckerei", 0x0C1F: "/O=MILL/CN=SHOP", 0x39: 133855531200000000}
    data = compound(
        {
            **properties({SUBJECT: "La fête", BODY: "The café pays.", **sender}, 32),
            "__recip_version1.0_#0": properties({0x3001: "Mill", 0x3003: "m@mill.example"}, 8),
            "__recip_version1.0_#1": properties({0x3001: "Accounts", 0x0C15: 2}, 8),
            "__attach_version1.0_#0": properties({NAME: "pâin.csv", DATA: LOAVES}, 8),
            "__attach_version1.0_#1": {
                **properties({0x3001: "First"}, 8),
                "__substg1.0_3701000D": inner,
            },
        }
    )
    text = read(data, "order.msg").text
    assert text.startswith(
        'From: "Bäckerei" </O=MILL/CN=SHOP>\nTo: Mill <m@mill.example>\nCc: Accounts\n'
        "Date: 2025-03-04 09:12:00+00:00\nSubject: La fête\n\nThe café pays.\n\n"
        "It has 2 attachments."
    )
    assert text.endswith("# File First.eml\nSubject: First order\n\nTwelve sacks.")
    assert extract(data, "pâin.csv") == LOAVES


@pytest.mark.parametrize(
    "body",
    [
        {HTML: "<p>Café</p>".encode("cp1252"), 0x3FDE: 1252},
        {HTML: "<p>Café</p>".encode()},
        {RTF: compress(rb"{\rtf1\ansi Caf\'e9}")},
    ],
)
def test_any_body_of_an_outlook_message(body):
    assert read(compound(properties(body, 32)), "a.msg").text.startswith("Café")


def test_a_date_that_was_never_set_is_not_shown():
    assert read(compound(properties({BODY: "Draft", 0x39: 2**32}, 32)), "a.msg").text == "Draft"


def test_an_outlook_message_that_is_cut_short_is_refused():
    with pytest.raises(UnreadableError, match="damaged"):
        read(compound(properties({BODY: "Twelve sacks."}, 32))[:1100], "a.msg")


def mailbox(*messages):
    envelope = b"From shop@bakery.example Mon Mar  2 09:15:00 2026\n"
    return b"".join(envelope + message.as_bytes() + b"\n" for message in messages)


@pytest.mark.parametrize("name", ["inbox.mbox", "Inbox", "2026-March.txt"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_each_message_of_a_mailbox_is_decoded(name, line_end):
    order = mail(cte="base64")
    attach(order, LOAVES, "order.csv")
    note = mail("Rye.\n\nFrom now on, at 9:15.\n>From the mill.", cte="7bit")
    data = mailbox(note, order).replace(b"\n", line_end)
    text = read(data, name).text
    assert text.startswith("Mailbox of 2 messages.")
    assert text.count("Subject: Commande pour la fête") == 2
    assert "From now on, at 9:15.\nFrom the mill." in text
    assert "The café pays 340 €." in text and "rye" in text
    assert extract(data, "message-2.eml/order.csv") == LOAVES


def test_a_long_mailbox_is_read_to_its_end(monkeypatch):
    monkeypatch.setattr("lilith.documents.archives.MAX_INCLUDED_CHARS", 1)
    assert "Spelt." in read(mailbox(mail(), mail("Spelt.")), "inbox.mbox").text


def test_a_mailbox_of_one_message_is_that_message():
    assert read(mailbox(mail()), "inbox.mbox").text == read(mail().as_bytes(), "a.eml").text
