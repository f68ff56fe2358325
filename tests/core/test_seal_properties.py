import io
import zipfile

import docx

from lilith.core import seals


def test_a_seal_keeps_the_other_custom_properties_and_replaces_an_old_seal():
    docx.Document().save(plain := io.BytesIO())
    labelled = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(seals.sealed(plain.getvalue(), "briefing"))) as old,
        zipfile.ZipFile(labelled, "w") as new,
    ):
        for name in old.namelist():
            part = old.read(name).replace(b'name="Lilith"', b'name="Sensitivity"')
            new.writestr(name, part.replace(b"Written by Lilith", b"Confidential"))
    data = seals.sealed(seals.sealed(labelled.getvalue(), "briefing"), "checked text")
    properties = zipfile.ZipFile(io.BytesIO(data)).read("docProps/custom.xml")
    assert b"Confidential" in properties and properties.count(b'name="Lilith"') == 1
    assert seals.seal_of(data) == seals.Seal("checked text", is_intact=True)
