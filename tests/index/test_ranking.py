from lilith.index.database import Database, prepare_text
from lilith.index.ranking import rank


def report(firm, rival):
    pages = [f"{firm} annual report"]
    pages += [f"{firm} thanks the weavers of mill {n}." for n in range(8)]
    pages += [f"Wages came to 300. Unlike {rival}, we pay wages weekly.", "Wages: see above."]
    return "\n\n".join(
        f"## Page {n}\n{page} {'and so on ' * 120}" for n, page in enumerate(pages, 1)
    )


def test_a_file_with_no_telling_name_is_found_by_its_subject():
    index = Database(":memory:")
    index.put("scan1.pdf", prepare_text(report("Dunmore", "Pellam"), "scan1.pdf"))
    index.put("scan2.pdf", prepare_text(report("Pellam", "Dunmore"), "scan2.pdf"))
    (hit,) = rank({"": index}, "Pellam wages", 1).hits
    index.close()
    assert hit.path == "scan2.pdf"
    assert "Wages" in hit.passage.text
