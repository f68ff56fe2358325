import bz2
import gzip
import io
import lzma
import struct
import tarfile

import pytest

from lilith.documents.document import MAX_MEMBERS, Allowance, UnreadableError
from lilith.documents.formats import extract, read, read_within
from tests.support.packages import office, zipped


def with_entry_field(data, place, value):
    """Overwrite four bytes of the last member's entry in a zip's directory."""
    start = data.rindex(b"PK\x01\x02") + place
    return data[:start] + struct.pack("<I", value) + data[start + 4 :]


def test_members_are_listed_and_read_and_a_bad_one_hides_no_other():
    data = zipped({"bad.pdf": b"%PDF-1.7", "dir/a.txt": "alpha", "__MACOSX/._a": "x"})
    found = read(data, "a.zip").text
    assert found.startswith("Archive of 2 files. Each can be read alone, as a.zip/NAME.")
    assert "- bad.pdf (8 bytes, not read: it is not a whole PDF" in found
    assert found.endswith("- dir/a.txt (5 bytes)\n\n# File dir/a.txt\nalpha")


def test_a_member_is_found_through_nested_archives():
    data = zipped({"dir/inner.zip": zipped({"é.txt": "deep"})})
    assert extract(data, "dir/inner.zip/é.txt") == b"deep"
    with pytest.raises(UnreadableError, match="has no file dir/other"):
        extract(data, "dir/other")


def test_names_cannot_lead_out():
    data = zipped({"../../up.txt": "1", "/root.txt": "2", "..\\back.txt": "3"})
    assert [extract(data, name) for name in ("up.txt", "root.txt", "back.txt")] == [
        b"1",
        b"2",
        b"3",
    ]
    assert ".." not in read(data, "a.zip").text


def test_nesting_is_limited():
    data = b"core"
    for _ in range(3):
        data = zipped({"in": data})
    assert "core" in read(data, "a.zip").text
    deeper = read(zipped({"in": data}), "a.zip").text
    assert "core" not in deeper and "more than 3 deep" in deeper


@pytest.mark.parametrize("data", [zipped({"a": "x"}), office("word/a.xml", {"word/a.xml": "<a/>"})])
def test_a_huge_declared_size_is_refused_unread(data):
    with pytest.raises(UnreadableError, match="500 MB"):
        read(with_entry_field(data, 24, 2**31), "file")


def test_a_member_larger_than_declared_is_not_unpacked():
    assert "not read" in read(with_entry_field(zipped({"a": "x" * 10**6}), 24, 9), "a.zip").text


def test_nested_archives_share_one_allowance():
    inner = zipped({"a.txt": "x" * 3000})
    found = read_within(Allowance(size=5000), zipped({"1": inner, "2": inner}), "a.zip").text
    assert found.count("x" * 3000) == 1 and "unpacks to more" in found


def test_too_many_members_are_refused():
    with pytest.raises(UnreadableError, match="more files"):
        read(zipped({str(n): "" for n in range(MAX_MEMBERS + 1)}), "a.zip")


def test_a_locked_member_says_so():
    assert "password" in read(with_entry_field(zipped({"a": "x"}), 8, 0x80001), "a.zip").text


def test_members_past_the_length_are_named_as_left_out():
    found = read(zipped({"a.txt": "word " * 400_001, "b.txt": "late"}), "a.zip").text
    assert "- b.txt (4 bytes, left out below for length)" in found


@pytest.mark.parametrize(("codec", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_a_compressed_file_reads_as_what_it_holds(codec, suffix):
    data = codec.compress(b"a,b\n1,2\n")
    assert read(data, f"t.csv.{suffix}") == read(b"a,b\n1,2\n", "t.csv")
    with pytest.raises(UnreadableError, match="unpacks to more"):
        read_within(Allowance(size=4), data, "t")


def test_a_compressed_tar():
    entry = tarfile.TarInfo("./dir/a.txt")
    entry.size = 5
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
        tar.addfile(entry, io.BytesIO(b"alpha"))
    assert "# File dir/a.txt\nalpha" in read(data.getvalue(), "a.tgz").text
    assert extract(data.getvalue(), "dir/a.txt") == b"alpha"
    assert "as a.tar.gz/NAME" in read(data.getvalue(), "a.tar.gz").text
