"""Zip files and Office packages, built from their parts."""

import io
import posixpath
import zipfile

SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONSHIPS = f"{SCHEMAS}/officeDocument/2006/relationships"
NAMESPACES = f'xmlns:r="{RELATIONSHIPS}" ' + " ".join(
    f'xmlns:{prefix}="urn:{prefix}"' for prefix in ("w", "a", "p", "c", "m", "mc", "v", "d")
)


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def part(root, inside, attributes=""):
    return f"<{root} {NAMESPACES} {attributes}>{inside}</{root}>"


def links(owner, **targets):
    """The relationships of a part. Each id is the kind of its link, with or without a number."""
    folder, name = posixpath.split(owner)
    entries = "".join(
        f'<Relationship Id="{key}" Type="{RELATIONSHIPS}/{key.rstrip("0123456789")}" '
        f'Target="{target}" TargetMode="{"External" if "://" in target else "Internal"}"/>'
        for key, target in targets.items()
    )
    rels = posixpath.join(folder, "_rels", f"{name}.rels")
    return {rels: f"<Relationships>{entries}</Relationships>"}


def office(main, parts):
    return zipped({"[Content_Types].xml": "<Types/>", **links("", officeDocument=main), **parts})
