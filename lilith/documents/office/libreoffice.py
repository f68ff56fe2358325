"""Convert a deck or a text document to PDF with LibreOffice, so that its pages can be seen.

The file is untrusted. LibreOffice gets a copy without links to outside content, a new profile
that forbids macros and links, and none of the user's keys.
"""

import io
import os
import re
import shutil
import signal
import subprocess
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import anyio
from lxml import etree

from lilith.documents import worker
from lilith.documents.document import UnreadableError
from lilith.documents.zip_package import Package, attribute, parse, tag

TIMEOUT_SECONDS = 90.0
MAC_PROGRAM = "/Applications/LibreOffice.app/Contents/MacOS/soffice"
KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL")
OPEN_DOCUMENT = "application/vnd.oasis.opendocument."
SUFFIXES = {  # by the folder of an Office file's main part, or by an OpenDocument's media type
    "word": "docx",
    "ppt": "pptx",
    f"{OPEN_DOCUMENT}text": "odt",
    f"{OPEN_DOCUMENT}presentation": "odp",
}
OUTSIDE = re.compile(r"^\s*[/\\]|:|\.\.")  # an absolute path, a URL or a path that climbs
NOT_CONVERTED = "it is damaged, or LibreOffice lacks its Impress or Writer part; try read_file"
SETTINGS = (
    ("Common/Security/Scripting", "DisableMacrosExecution", "true"),
    ("Common/Security/Scripting", "MacroSecurityLevel", "3"),
    ("Common/Security/Scripting", "DisableActiveContent", "true"),
    ("Common/Security/Scripting", "BlockUntrustedRefererLinks", "true"),
    ("Writer/Content/Update", "Link", "2"),  # never
    ("Calc/Content/Update", "Link", "1"),  # never
    ("Common/Filter/PDF/Export", "ExportHiddenSlides", "true"),  # so that slides keep their numbers
    ("Common/Filter/PDF/Export", "ReduceImageResolution", "false"),
)


def find_program() -> str | None:
    """Return the path of LibreOffice, or None if it is not installed."""
    return shutil.which("soffice") or shutil.which("libreoffice") or shutil.which(MAC_PROGRAM)


async def to_pdf(data: bytes) -> bytes:
    """Return a docx, pptx, odt or odp file as a PDF, or raise UnreadableError."""
    copy, suffix = await worker.run(without_outside_content, data)
    program = find_program()
    if not program:
        raise UnreadableError("seeing its pages needs LibreOffice; read_file gives its text")
    with tempfile.TemporaryDirectory(prefix="lilith-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        source = folder / f"file.{suffix}"
        await anyio.Path(source).write_bytes(copy)
        profile = folder / "profile"
        _write_profile(profile)
        options = [f"-env:UserInstallation={profile.as_uri()}", "--headless", "--norestore"]
        await _run([program, *options, "--convert-to", "pdf", "--outdir", name, str(source)], name)
        try:
            return await anyio.Path(source.with_suffix(".pdf")).read_bytes()
        except FileNotFoundError:
            raise UnreadableError(NOT_CONVERTED) from None


def without_outside_content(data: bytes) -> tuple[bytes, str]:
    """Return a copy of a document that links to no outside file, and the suffix of its kind."""
    package = Package(data)
    kind = package.main_part().partition("/")[0]
    if "mimetype" in package:
        kind = package.read("mimetype").decode(errors="replace").strip()
    if kind not in SUFFIXES:
        raise UnreadableError("it is no image, PDF, docx, pptx, odt or odp file; use read_file")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as copy:
        for member in package.members:
            content = package.unpack(member)
            if content and member.filename.lower().endswith((".xml", ".rels")):
                content = _unlinked(content)
            copy.writestr(member.filename, content)
    return file.getvalue(), SUFFIXES[kind]


def _unlinked(xml: bytes) -> bytes:
    """Return an XML part with its outside addresses emptied. Hyperlinks load nothing, and stay."""
    root = parse(xml)
    for element in root.iter("{*}*"):
        if tag(element) == "a" or attribute(element, "Type").endswith("/hyperlink"):
            continue
        if attribute(element, "TargetMode", "Internal") != "Internal":
            element.set("Target", "")
        for key, address in element.items():
            if key.rpartition("}")[2] == "href" and OUTSIDE.search(address):
                element.set(key, "")
    return bytes(etree.tostring(root, xml_declaration=True, encoding="UTF-8"))


def _write_profile(profile: Path) -> None:
    """Make a LibreOffice profile that holds `SETTINGS`."""
    items = "".join(
        f'<item oor:path="/org.openoffice.Office.{path}">'
        f'<prop oor:name="{name}" oor:op="fuse"><value>{value}</value></prop></item>'
        for path, name, value in SETTINGS
    )
    (profile / "user").mkdir(parents=True)
    (profile / "user" / "registrymodifications.xcu").write_text(
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>'
    )


async def _run(command: list[str], folder: str) -> None:
    """Run LibreOffice in a folder, and end it and its children on a timeout or cancellation."""
    environment = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
    environment |= dict.fromkeys(("HOME", "TMPDIR", "TEMP"), folder)
    try:
        process = await anyio.open_process(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise UnreadableError(f"LibreOffice could not start: {error.strerror}") from error
    async with process:
        try:
            with anyio.fail_after(TIMEOUT_SECONDS):
                await process.wait()
        except TimeoutError:
            raise UnreadableError(f"LibreOffice took over {TIMEOUT_SECONDS:g} seconds") from None
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
