"""Invented rows, in the shapes of well-known question sets."""

import base64
import io
import json

import pandas
import pytest
from PIL import Image

from lilith import UsageError
from lilith.batches.questions import EmbeddedFile
from tests.batches.loading import load_tasks


def png(colour):
    Image.new("RGB", (8, 8), colour).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def data_uri(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def test_the_shapes_of_simpleqa_and_frames(tmp_path):
    (tmp_path / "a.csv").write_text("metadata,problem,answer\n\"{'topic': 'Art'}\",Who?,Ada\n")
    (tmp_path / "b.tsv").write_text("\tPrompt\tAnswer\treasoning_types\n0\tWho?\tAda\tTemporal\n")
    [a], [b] = load_tasks(tmp_path / "a.csv"), load_tasks(tmp_path / "b.tsv")
    assert (a.question, a.gold) == (b.question, b.gold) == ("Who?", "Ada")
    assert a.columns == {"metadata": "{'topic': 'Art'}"}
    assert b.columns == {"reasoning_types": "Temporal"}


def test_the_shape_of_humanitys_last_exam_runs_with_its_picture(batch, out):
    row = {"question": "What has #1#?", "answer": "7919", "rationale": "It is prime."}
    preview = {"bytes": png("red"), "path": None}
    pictured = row | {"id": "a", "image": data_uri(png("red")), "image_preview": preview}
    pandas.DataFrame([pictured, row | {"id": "b", "image": ""}]).to_parquet("exam.parquet")
    rows = batch("exam.parquet")
    assert [(row["correct"], row["image"]) for row in rows] == [(True, "image.png"), (True, "")]
    assert [file.read_bytes() for file in out.glob("runs/*/*/workspace/*.png")] == [png("red")]
    assert "base64" not in (out / "tasks/a.json").read_text()


@pytest.mark.parametrize(
    "spell", [data_uri, bytes, lambda b: base64.b64encode(b).decode(), lambda b: {"bytes": b}]
)
def test_one_question_about_two_pictures_is_two_tasks(spell):
    tasks = load_tasks([{"question": "Colour?", "image": spell(png(c))} for c in ("red", "blue")])
    assert tasks[1].attachments == (EmbeddedFile("image.png", png("blue")),)
    assert tasks[0].task_id != tasks[1].task_id


def test_an_image_may_be_a_file_an_address_or_an_object_and_else_is_data(tmp_path):
    cells = ["pics/a.JPG", "https://pictures.example/a", "python:3.11"]
    (file := tmp_path / "q.json").write_text(
        json.dumps([{"question": c[:4], "image": c} for c in cells])
    )
    named, linked, other = load_tasks(file)
    assert named.attachments == (tmp_path / "pics/a.JPG",) and cells[1] in linked.question
    assert (other.attachments, other.columns) == ((), {"image": "python:3.11"})
    [drawn] = load_tasks([{"question": "?", "image": Image.new("CMYK", (2, 2))}])
    assert drawn.attachments[0].name == "image.png"


def test_a_csv_file_may_hold_a_large_picture(tmp_path):
    picture = png("red") + bytes(range(256)) * 1000
    (file := tmp_path / "q.csv").write_text(f'question,image\nColour?,"{data_uri(picture)}"\n')
    assert load_tasks(file)[0].attachments == (EmbeddedFile("image.png", picture),)


@pytest.mark.parametrize("cell", ["data:image/png;base64,AAA", data_uri(b"no picture")])
def test_a_damaged_picture_names_its_row(cell):
    with pytest.raises(UsageError, match="Row 1 has an image that cannot be read"):
        load_tasks([{"question": "?", "image": cell}])


def test_other_columns_keep_their_types(tmp_path):
    (file := tmp_path / "q.jsonl").write_text(
        '{"question": "?", "n": 3, "deep": {"x": [0.5, NaN]}}'
    )
    assert load_tasks(file)[0].columns == {"n": 3, "deep": {"x": [0.5, None]}}
    frame = pandas.DataFrame({"question": ["a", "b"], "day": [pandas.Timestamp(2020, 1, 2), None]})
    assert [task.columns["day"] for task in load_tasks(frame)] == ["2020-01-02 00:00:00", None]
