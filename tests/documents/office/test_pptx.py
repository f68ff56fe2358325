import io

import pptx

from lilith.documents.formats import read
from tests.support.packages import links, office, part

MAIN = "ppt/presentation.xml"


def paragraph(text, properties="<a:pPr/>"):
    return f"<a:p>{properties}<a:r><a:t>{text}</a:t></a:r></a:p>"


def shape(paragraphs, role="body"):
    about = f'<p:nvSpPr><p:cNvPr/><p:nvPr><p:ph type="{role}"/></p:nvPr></p:nvSpPr>'
    return f"<p:sp>{about}<p:txBody>{paragraphs}</p:txBody></p:sp>"


def frame(inside):
    return f"<p:graphicFrame><p:nvPr><p:cNvPr/></p:nvPr>{inside}</p:graphicFrame>"


def slide(shapes, attributes=""):
    return part("p:sld", f"<p:cSld><p:spTree>{shapes}</p:spTree></p:cSld>", attributes)


def deck(*slides, **first_slides_parts):
    """The slides' files are numbered backwards, as after a reordering."""
    names = {f"slide{len(slides) - n}": content for n, content in enumerate(slides)}
    entries = "".join(f'<p:sldId id="256" r:id="{name}"/>' for name in names)
    files = {MAIN: part("p:presentation", f"<p:sldIdLst>{entries}</p:sldIdLst>")}
    files["ppt/authors.xml"] = part("p:authorLst", '<p:author id="1" name="Editor"/>')
    files |= {f"ppt/{name}.xml": content for name, content in (names | first_slides_parts).items()}
    files |= links(MAIN, authors="authors.xml", **{name: f"{name}.xml" for name in names})
    files |= links(
        f"ppt/slide{len(slides)}.xml", **{k: f"/ppt/{k}.xml" for k in first_slides_parts}
    )
    return read(office(MAIN, files), "deck").text.split("\n")[2:]


def test_slides_come_in_the_order_shown_with_titles_notes_and_groups():
    group = f"<p:grpSp><p:nvPr><p:cNvPr/></p:nvPr>{shape(paragraph('Grouped'))}</p:grpSp>"
    first = slide(group + shape(paragraph("Kilns"), "title"))
    notes = slide(shape(paragraph("Speak up")) + shape(paragraph("1"), "sldNum"))
    assert deck(first, slide(shape(paragraph("Spare")), 'show="0"'), notesSlide=notes) == [
        *("## Slide 1", "Title: Kilns", "Grouped", "[Speaker notes: Speak up]", ""),
        *("## Slide 2 (hidden)", "Spare"),
    ]


def test_a_whole_deck_with_its_properties():
    made = pptx.Presentation()
    made.core_properties.author = "Editor"
    first = made.slides.add_slide(made.slide_layouts[1])
    first.shapes.title.text, first.notes_slide.notes_text_frame.text = "Kilns", "Speak up"
    made.save(data := io.BytesIO())
    found = read(data.getvalue(), "deck").text
    assert "## Slide 1\nTitle: Kilns\n[Speaker notes: Speak up]" in found
    assert "creator: Editor" in found


def test_numbered_bullets():
    outer = '<a:pPr><a:buAutoNum type="arabicPeriod" startAt="4"/></a:pPr>'
    inner = '<a:pPr lvl="1"><a:buAutoNum type="alphaLcParenR"/></a:pPr>'
    items = "".join(paragraph("x", level) for level in (outer, inner, inner, outer, inner))
    assert deck(slide(shape(items)))[1:] == ["4. x", "  a) x", "  b) x", "5. x", "  a) x"]


def test_old_and_modern_comments():
    old = part("p:cmLst", '<p:cm authorId="1" dt="2020-01-02T03:04"><p:text>Old</p:text></p:cm>')
    reply = f"<p:replyLst><p:reply><p:txBody>{paragraph('Yes')}</p:txBody></p:reply></p:replyLst>"
    new = part("p:cmLst", f"<p:cm>{reply}<p:txBody>{paragraph('New?')}</p:txBody></p:cm>")
    assert deck(slide(""), comments1=old, comments2=new)[1:] == [
        *("[Comment by Editor on 2020-01-02: Old]", "[Comment: New?]", "[Reply: Yes]")
    ]


def test_a_table_with_a_span():
    row = f'<a:tr><a:tc><a:txBody>{paragraph("Wide")}</a:txBody></a:tc><a:tc hMerge="1"/></a:tr>'
    assert "| Wide | (merged with left) |" in deck(slide(frame(f"<a:tbl>{row}</a:tbl>")))


def test_smart_art_keeps_its_hierarchy_and_a_chart_its_title():
    points = "".join(f'<d:pt modelId="{n}"><d:t>{paragraph(n)}</d:t></d:pt>' for n in "CBA")
    joins = '<d:cxn srcId="A" destId="C" srcOrd="1"/><d:cxn srcId="A" destId="B" srcOrd="0"/>'
    model = part("d:dataModel", f"<d:ptLst>{points}</d:ptLst><d:cxnLst>{joins}</d:cxnLst>")
    title = f"<c:chart><c:title><c:tx>{paragraph('Pots')}</c:tx></c:title></c:chart>"
    shapes = frame('<d:relIds r:dm="diagramData"/>') + frame('<c:chart r:id="chart"/>')
    found = deck(slide(shapes), diagramData=model, chart=part("c:chartSpace", title))
    assert found[1:] == ["[SmartArt]", "- A", "  - B", "  - C", "Chart (empty): Pots"]


def test_an_equation_is_written_out():
    half = "<f><num><r><t>a</t></r></num><den><r><t>2</t></r></den></f>"
    assert deck(slide(shape(f"<a:p><m><oMath>{half}</oMath></m></a:p>")))[1:] == ["$a/2$"]
