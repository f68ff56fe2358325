import io
import re

import anyio
import pytest
from PIL import Image

from lilith.core.errors import ModelError
from lilith.core.messages import Message, Text
from lilith.core.model import Reply, ScriptedModel
from lilith.core.usage import Usage
from lilith.tools.media import tools as vision
from lilith.tools.reading import inspect_pdf
from tests.support import pdfs
from tests.support.packages import zipped
from tests.support.recordings import frame_number, recording
from tests.support.site import Page, Site
from tests.support.tools import Bench


def flag():
    image, file = Image.new("RGB", (40, 20), "red"), io.BytesIO()
    image.paste("blue", (20, 0, 40, 20))
    image.save(file, "PNG")
    return file.getvalue()


def seeing(folder, *models):
    bench = Bench(folder, vision.inspect_visual_content, vision_models=models)
    bench.attach("flag.png", flag())
    bench.attach("two.pdf", pdfs.pdf("", "0 0 1 rg 0 0 612 792 re f"))
    return bench


async def ask(bench, source="flag.png", question="What is it?", **arguments):
    return await bench.step("inspect_visual_content", source=source, question=question, **arguments)


def colours_sent(model):
    image = Image.open(io.BytesIO(model.requests[-1].messages[0].parts[1].data))
    return {colour for _, colour in image.getcolors()}


async def test_the_next_model_answers_and_both_are_billed(tmp_path):
    failing = ScriptedModel([ModelError("Blocked.", usage=Usage(input_tokens=100), cost_usd=0.25)])
    reply = Reply(
        Message("assistant", (Text("A flag."),)),
        Usage(input_tokens=200, cached_tokens=0, output_tokens=5),
        0.5,
    )
    working, spare = ScriptedModel([reply]), ScriptedModel([])
    with seeing(tmp_path, failing, working, spare) as bench:
        step = await ask(bench)
        assert step.sources == ("flag.png",)
        assert bench.journal.blobs.get(step.texts) == b'["A flag."]'
        assert bench.journal.steps["turn.1/tool.1/consult.2"].kind == "model"
        assert (bench.journal.ledger.cost_usd, bench.journal.ledger.usage) == (
            0.75,
            Usage(input_tokens=300, cached_tokens=0, output_tokens=5),
        )
    assert spare.requests == []


@pytest.mark.parametrize(
    "arguments",
    [{"crop": [0.5, 0, 1, 1]}, {"crop": [20, 0, 40, 20]}, {"source": "two.pdf", "page": 2}],
)
async def test_only_the_part_asked_for_is_sent(tmp_path, arguments):
    model = ScriptedModel(["Blue."])
    with seeing(tmp_path, model) as bench:
        await ask(bench, **arguments)
    assert colours_sent(model) == {(0, 0, 255)}


async def test_the_breaker_holds_for_one_question_alone(tmp_path):
    model = ScriptedModel([ModelError("The key is bad.", "account"), "A flag."])
    with seeing(tmp_path, model) as bench:
        first, second = await ask(bench), await ask(bench, question="And now?")
    assert "The key is bad." in first.result.text
    assert (first.fate, second.fate, len(model.requests)) == ("failure", "failure", 1)
    with seeing(tmp_path, model) as bench:
        assert (await ask(bench)).fate == "ok"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": "none.png"}, "There is no file"),
        ({"source": "notes.txt"}, "no image or PDF"),
        ({"source": "film.mp4"}, "`times`"),
        ({"source": "two.pdf", "page": 3}, "pages are 1 to 2"),
        ({"page": 2}, "no page 2"),
        ({"crop": [50, 0, 90, 9]}, "40x20"),
        ({"crop": [1, 2]}, "Bad arguments"),
        ({"question": " "}, "what to look for"),
    ],
)
async def test_a_bad_call_does_not_trip_the_breaker(tmp_path, arguments, message):
    with seeing(tmp_path, ScriptedModel(["A flag."])) as bench:
        bench.attach("notes.txt", "words")
        bench.attach("film.mp4", recording())
        assert message in (await ask(bench, **arguments)).result.text
        assert (await ask(bench)).fate == "ok"


async def test_a_model_that_hangs_leaves_time_for_the_next(tmp_path, monkeypatch):
    class Hanging(ScriptedModel):
        async def complete(self, request):
            await anyio.sleep_forever()

    monkeypatch.setattr(vision, "MODEL_SECONDS", 0.05)
    with seeing(tmp_path, Hanging([]), ScriptedModel(["A flag."])) as bench:
        assert "A flag." in (await ask(bench)).result.text


async def test_the_models_own_picture_is_no_source(tmp_path):
    with seeing(tmp_path, ScriptedModel(["A flag."])) as bench:
        bench.workspace.write("own.png", flag() + b" ")
        step = await ask(bench, "own.png")
    assert (step.fate, step.sources) == ("ok", ())


async def test_a_url_goes_through_the_address_guard(tmp_path, monkeypatch):
    with Site() as site:
        site.pages["/flag"], url = Page(flag(), content_type="image/png"), f"{site.url}/flag"
        with seeing(tmp_path, ScriptedModel([])) as bench:
            assert ((await ask(bench, url)).fate, site.hits) == ("error", [])
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", site.host)
        with seeing(tmp_path, ScriptedModel(["A flag."])) as bench:
            assert (await ask(bench, url)).sources == (url,)


async def test_a_member_of_an_archive_is_seen_and_is_a_source(tmp_path):
    model = ScriptedModel(["A flag."])
    with seeing(tmp_path, model) as bench:
        bench.attach("a.zip", zipped({"in/flag.png": flag()}))
        assert (await ask(bench, "a.zip/in/flag.png")).sources == ("a.zip/in/flag.png",)
    assert colours_sent(model) == {(255, 0, 0), (0, 0, 255)}


async def test_a_rendered_page_of_an_attachment_is_a_source(tmp_path):
    tools = (vision.inspect_visual_content, inspect_pdf)
    with Bench(tmp_path, *tools, vision_models=[ScriptedModel(["Blank."])]) as bench:
        bench.attach("scan.pdf", pdfs.pdf(""))
        saved = await bench.text("inspect_pdf", path="scan.pdf", render=True)
        (path,) = re.findall(r"\S+\.png", saved)
        assert (await ask(bench, path)).sources == (path,)


async def test_frames_of_a_video_go_to_the_vision_model_in_order(tmp_path):
    model = ScriptedModel(["It brightens."])
    with seeing(tmp_path, model) as bench:
        bench.attach("film.mp4", recording())
        step = await ask(bench, "film.mp4", times="0:03, 1")
    question, *frames = model.requests[0].messages[0].parts
    assert [frame_number(frame.data) for frame in frames] == [15, 5]
    assert "0:03, 0:01" in question.text and step.sources == ("film.mp4",)


async def test_with_no_question_a_model_that_sees_is_shown_the_picture(tmp_path):
    with Bench(tmp_path, vision.inspect_visual_content, sees_images=True) as bench:
        bench.attach("two.pdf", pdfs.pdf("", "0 0 1 rg 0 0 612 792 re f"))
        step = await ask(bench, "two.pdf", "", page=2)
    (image,) = step.result.images
    assert Image.open(io.BytesIO(image.data)).convert("RGB").getpixel((9, 9)) == (0, 0, 255)
