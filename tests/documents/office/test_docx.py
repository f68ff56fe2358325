import pytest

from lilith.documents.formats import read
from tests.support.packages import links, office, part

MAIN = "word/document.xml"


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(*runs, properties=""):
    inside = "".join(one if one.startswith("<") else run(one) for one in runs)
    return f"<w:p><w:pPr>{properties}</w:pPr>{inside}</w:p>"


def word(*blocks, outside=None, **parts):
    """Each keyword is a kind of part, and its value what that part's root holds."""
    files = {f"word/{kind}.xml": part(f"w:{kind}", inside) for kind, inside in parts.items()}
    files |= links(MAIN, **{kind: f"{kind}.xml" for kind in parts}, **(outside or {}))
    files[MAIN] = part("w:document", f"<w:body>{''.join(blocks)}</w:body>")
    return read(office(MAIN, files), "any.name").text


def item(text, number=1, level=0):
    numbering = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>'
    return paragraph(text, properties=numbering)


def cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{paragraph(text)}</w:tc>"


NUMBERING = """
<w:abstractNum w:abstractNumId="7">
  <w:lvl w:ilvl="0"><w:start w:val="3"/><w:numFmt w:val="upperRoman"/>
    <w:lvlText w:val="%1."/></w:lvl>
  <w:lvl w:ilvl="1"><w:numFmt w:val="lowerLetter"/><w:lvlText w:val="%1(%2)"/></w:lvl>
  <w:lvl w:ilvl="2"><w:numFmt w:val="bullet"/></w:lvl>
</w:abstractNum>
<w:num w:numId="1"><w:abstractNumId w:val="7"/></w:num>
<w:num w:numId="2"><w:abstractNumId w:val="7"/>
  <w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>"""


def test_lists_have_the_numbers_that_word_shows():
    items = [item("a"), item("b", level=1), item("c", level=1), item("d", level=2), paragraph("-")]
    items += [item("e"), item("f", level=1), item("g", 2), item("h", 2), item("i", 0)]
    assert word(*items, numbering=NUMBERING).split("\n") == [
        *("III. a", "  III(a) b", "  III(b) c", "    - d", "-"),
        *("IV. e", "  IV(a) f", "I. g", "II. h", "i"),
    ]


def test_a_heading_takes_its_rank_and_number_from_the_styles_behind_it():
    styles = """<w:style w:styleId="Own"><w:basedOn w:val="Kop2"/></w:style>
    <w:style w:styleId="Kop2"><w:name w:val="heading 2"/><w:basedOn w:val="Own"/>
    <w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>"""
    heading = paragraph("Kilns", properties='<w:pStyle w:val="Own"/>')
    assert word(heading, styles=styles, numbering=NUMBERING) == "## III. Kilns"


def test_a_table_keeps_its_columns_under_spans():
    shaded = cell("x", '<w:shd w:fill="FF0000"/>')
    rows = [
        cell("A|B", '<w:gridSpan w:val="2"/>') + cell("C", '<w:vMerge w:val="restart"/>'),
        '<w:trPr><w:gridBefore w:val="1"/></w:trPr>'
        f"<w:sdt><w:sdtContent>{shaded}"
        f"</w:sdtContent></w:sdt>{cell('', '<w:vMerge/>')}",
    ]
    assert word(f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>").split("\n") == [
        r"| A\|B | (merged with left) | C |",
        "| --- | --- | --- |",
        "|  | x [cell shaded #FF0000] | (merged with above) |",
    ]


def test_tracked_changes_follow_the_sentence_as_it_stands():
    removed = '<w:del w:author="Editor"><w:r><w:delText>six</w:delText></w:r></w:del>'
    added = f'<w:ins w:author="Editor" w:date="2024-05-01T10:00:00Z">{run("ten")}</w:ins>'
    assert word(paragraph("Fire for ", removed, added, " hours.")) == (
        'Fire for ten hours. [inserted by Editor on 2024-05-01: "ten"; '
        'deleted by Editor after "Fire for": "six"]'
    )


def test_a_deletion_keeps_its_links():
    link = f"<w:fldSimple w:instr='HYPERLINK \"https://a.test/\"'>{run('the map')}</w:fldSimple>"
    assert word(paragraph(f"<w:del>{run('See ')}{link}</w:del>")) == (
        '[deleted: "See the map" (in it, link to <https://a.test/>: "the map")]'
    )


def test_telling_formatting_is_told():
    runs = [
        run("10"),
        run("3", '<w:vertAlign w:val="superscript"/>'),
        run(" a", '<w:b w:val="0"/>'),
    ]
    runs += [run(" b", '<w:highlight w:val="yellow"/><w:strike/>'), run(" c", "<w:vanish/>")]
    assert word(paragraph(*runs)) == '10^3 a b c [highlighted yellow, struck out: "b"; hidden: "c"]'


def test_notes_are_numbered_in_the_order_cited():
    cite = '<w:r><w:footnoteReference w:id="{}"/></w:r>'.format
    notes = f"""<w:footnote w:id="0" w:type="separator">{paragraph("line")}</w:footnote>
    <w:footnote w:id="2">{paragraph("Later")}</w:footnote>
    <w:footnote w:id="9">{paragraph("Sooner")}</w:footnote>"""
    assert word(paragraph("A", cite(9), " B", cite(2)), footnotes=notes) == (
        "A[footnote 1] B[footnote 2]\n\n## Footnotes\n[footnote 1] Sooner\n[footnote 2] Later"
    )


def test_comments_say_what_they_are_about_and_what_they_answer():
    marked = f'<w:commentRangeStart w:id="4"/>{run("hot")}<w:commentRangeEnd w:id="4"/>'
    comments = f"""
    <w:comment w:id="4" w:author="Editor"><w:p w:paraId="A">{run("How hot?")}</w:p></w:comment>
    <w:comment w:id="5"><w:p w:paraId="B">{run("Very.")}</w:p></w:comment>"""
    threads = '<w:commentEx w:paraId="B" w:paraIdParent="A" w:done="1"/>'
    found = word(paragraph("It is ", marked), comments=comments, commentsExtended=threads)
    assert found.split("\n")[-2:] == [
        '[comment 1 by Editor, about "hot"] How hot?',
        "[comment 2, replying to comment 1, resolved] Very.",
    ]


def test_a_text_box_stored_twice_is_read_once_and_margins_are_read():
    box = f"<w:txbxContent>{paragraph('Boxed')}</w:txbxContent>"
    both = f"<mc:Choice><w:drawing>{box}</w:drawing></mc:Choice><mc:Fallback>{box}</mc:Fallback>"
    anchor = paragraph(f"<w:r><mc:AlternateContent>{both}</mc:AlternateContent></w:r>")
    found = word(anchor, header=paragraph("Top"), footer=paragraph("Foot"))
    assert found == "[Header: Top]\n\n[Text box: Boxed]\n\n[Footer: Foot]"


def test_links_of_both_kinds_and_pictures():
    mark = '<w:r><w:fldChar w:fldCharType="{}"/></w:r>'.format
    code = '<w:r><w:instrText> HYPERLINK "https://b.example/" </w:instrText></w:r>'
    picture = '<a:inline><a:docPr descr="A kiln"/><a:blip r:embed="image"/></a:inline>'
    found = word(
        paragraph(f'<w:hyperlink r:id="hyperlink">{run("one")}</w:hyperlink>'),
        paragraph(mark("begin"), code, mark("separate"), "two", mark("end"), " end"),
        paragraph(f"<w:r><w:drawing>{picture}</w:drawing></w:r>"),
        outside={"hyperlink": "https://a.example/", "image": "media/1.png"},
    )
    assert found.split("\n") == [
        "one [link to <https://a.example/>]",
        'two end [link to <https://b.example/>: "two"]',
        "[Picture word/media/1.png: A kiln]",
        "",
        "[A picture or an embedded file can be read as any.name/NAME.]",
    ]


def test_check_boxes_and_symbols():
    box = "<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>"
    field = f'<w:r><w:fldChar w:fldCharType="begin">{box}</w:fldChar></w:r>'
    assert word(paragraph(field, '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>')) == "☒μ"


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("<m:f><m:num>[a+b]</m:num><m:den>[2]</m:den></m:f>", "(a+b)/2"),
        ("<m:sSup><m:e><m:d><m:e>[x-1]</m:e></m:d></m:e><m:sup>[2]</m:sup></m:sSup>", "(x-1)^2"),
        ("<m:rad><m:deg>[3]</m:deg><m:e>[x]</m:e></m:rad>", "root[3](x)"),
        ("<m:nary><m:sub>[0]</m:sub><m:sup>[n]</m:sup><m:e>[x]</m:e></m:nary>", "∫_0^n x"),
    ],
)
def test_equations_keep_their_structure(equation, expected):
    equation = equation.replace("[", "<m:r><m:t>").replace("]", "</m:t></m:r>")
    assert word(paragraph(f"<m:oMath>{equation}</m:oMath>")) == f"${expected}$"
