import base64
import io
import zipfile
from datetime import UTC, datetime

import docx
import pytest
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.shared import Cm, Pt
from PIL import Image

import lilith
from lilith.core import seals
from lilith.report.markdown import markdown
from lilith.report.word import to_word
from tests.support import runs
from tests.support.command import Command


def written(html, template=None):
    return docx.Document(io.BytesIO(to_word(html, template)))


def found(document, path):
    return document.element.xpath(path)


def bitmap(size, form="PNG"):
    Image.new("RGB", size).save(data := io.BytesIO(), form)
    return data.getvalue()


def img(data, kind="png"):
    return f'<img alt="A page" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def test_lists_nest_and_keep_their_numbers():
    document = written(markdown("3. Three\n   - Inner\n4. Four\n9. Nine\n\nAfter"))
    numbering = document.part.numbering_part.element
    ids = found(document, "//w:numId/@w:val")
    assert found(document, "//w:ilvl/@w:val") == ["0", "1", "0", "0"] and ids[0] == ids[2]
    first = "w:abstractNum[@w:abstractNumId={}]/w:lvl[1]/w:start/@w:val"
    assert [numbering.xpath(first.format(ids[n])) for n in (0, 3)] == [["3"], ["9"]]


def test_a_table_repeats_its_header_aligns_its_numbers_and_breaks_lines():
    html = markdown("| Site | Rent |\n|---|---|\n| Yard 2 | €1,219,300 [1] |\n| A+B | (3.5%) |")
    document = written(str(html).replace("+", "<br>"))
    cells = [cell.paragraphs[0] for row in document.tables[0].rows for cell in row.cells]
    assert [cell.alignment for cell in cells] == [None, WD_ALIGN_PARAGRAPH.RIGHT] * 3
    assert cells[4].text == "A\nB" and len(found(document, "//w:tblHeader")) == 1


def test_links_lead_out_to_the_web_and_in_to_bookmarks():
    document = written(
        '<p><a href="#n">52</a> <a href="https://a.example/">a</a> <a href="file:///b">b</a> '
        '<a href="#gone">c</a></p><div id="n"><p>Note</p></div>'
    )
    text, note = document.paragraphs
    inner, outer = text.hyperlinks
    assert text.text == "52 a b c" and outer.address == "https://a.example/"
    assert found(document, "//w:p[2]/w:bookmarkStart/@w:name") == [inner.fragment]
    assert note.text == "Note"


def test_arabic_runs_from_right_to_left_and_a_name_in_it_does_not():
    document = written("<p>Acme Ltd رفعت إيجار المستودع</p><p>The word שלום is Hebrew.</p>")
    assert [len(found(document, f"//w:p[{n}]//w:bidi")) for n in (1, 2)] == [1, 0]
    rtl = [run.text for paragraph in document.paragraphs for run in paragraph.runs if run.font.rtl]
    assert rtl == [" رفعت إيجار المستودع", "שלום"]


@pytest.mark.parametrize("size", [(4000, 300), (300, 4000), (96, 48)])
@pytest.mark.parametrize("form", ["png", "jpeg", "webp"])
def test_a_picture_fits_the_page_and_keeps_its_shape(size, form):
    (shape,) = written(img(bitmap(size, form), form)).inline_shapes
    assert shape.width.inches <= 6.5 and shape.height.inches <= 9
    assert shape.width / shape.height == pytest.approx(size[0] / size[1], rel=0.01)


def test_a_drawing_is_kept_and_a_damaged_picture_is_named():
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 144 72"/>'
    document = written(img(svg, "svg+xml") + img(b"broken"))
    assert [shape.width.inches for shape in document.inline_shapes] == [2]
    assert svg in [part.blob for part in document.part.related_parts.values()]
    assert document.paragraphs[0].text == "A page"


def test_maths_becomes_an_equation():
    document = written(markdown(r"$\frac{a}{\sqrt{b}} + x^2$"))
    assert found(document, "//m:f/m:den/m:rad//m:t/text()") == ["b"]
    assert found(document, "//m:sSup/m:sup//m:t/text()") == ["2"]


def test_forbidden_characters_and_unknown_elements_leave_the_text():
    document = written("<h1>a\0\x08\ud800\uffff<odd>b</odd>\x0cc</h1><pre>x\n  y</pre>")
    assert [paragraph.text for paragraph in document.paragraphs] == ["ab c", "x\n  y"]
    assert document.core_properties.created.date() == datetime.now(UTC).date()


@pytest.fixture
def house(tmp_path):
    """A template with translated style ids, two sections, and private things in its body."""
    document = docx.Document()
    document.styles["Heading 1"].font.size = Pt(31)
    document.styles["Heading 1"].style_id = "berschrift1"
    document.styles["Body Text"].delete()
    document.sections[0].header.paragraphs[0].text = "Harbour Office"
    document.add_comment(document.add_paragraph("Old secret").runs, "A secret remark")
    document.add_picture(io.BytesIO(bitmap((9, 9))))
    document.add_section().page_width = Cm(15)
    for key, relation in list(document.part.rels.items()):
        if relation.reltype.endswith("/numbering"):
            del document.part.rels[key]
    document.save(tmp_path / "house.docx")
    return tmp_path / "house.docx"


def test_a_template_gives_its_look_and_nothing_of_its_body(house, tmp_path):
    result = lilith.ask("How hot?", model=lilith.ScriptedModel(["# Kiln\n\nHot.\n\n- Very"]))
    path = result.save(tmp_path / "brief.docx", template=house)
    document = docx.Document(path)
    title, text = document.paragraphs[:2]
    assert (title.text, title.style.font.size, text.style.name) == ("Kiln", Pt(31), "Body Text")
    (section,) = document.sections
    assert section.header.paragraphs[0].text == "Harbour Office"
    assert round(section.page_width.cm) == 15 and seals.seal_of(path.read_bytes()).is_intact
    with zipfile.ZipFile(path) as package:
        assert not [n for n in package.namelist() if "media" in n or b"secret" in package.read(n)]


@pytest.mark.parametrize(
    ("template", "output", "why"),
    [
        ("gone.docx", "brief.docx", "no such file"),
        ("text.docx", "brief.docx", "no .docx document"),
        ("house.docx", "brief.md", "for a Word briefing"),
        ("house.docx", "house.docx", "is the template"),
    ],
)
def test_a_bad_template_is_refused_before_the_run(house, tmp_path, template, output, why):
    (tmp_path / "text.docx").write_text("Not Word.")
    before = house.read_bytes()
    flags = ["--template", template, "-o", output, "--force"]
    assert why in Command(tmp_path).run("ask", "How hot?", *flags, code=2)[1]
    assert house.read_bytes() == before


def test_report_takes_a_template(house, tmp_path):
    runs.run(["Hot."])
    Command(tmp_path).run("report", "last", "-o", "brief.docx", "--template", "house.docx")
    header = docx.Document(tmp_path / "brief.docx").sections[0].header
    assert header.paragraphs[0].text == "Harbour Office"


def test_a_contradicted_figure_looks_unlike_an_untraced_one():
    document = written('<p id="n"><a href="#n">1</a><a href="#n">2†</a><a href="#n">3✗</a></p>')
    styles = [link.runs[0].style.name for link in document.paragraphs[0].hyperlinks]
    assert styles == ["Cross Reference", "Untraced Figure", "Failed Figure"]
