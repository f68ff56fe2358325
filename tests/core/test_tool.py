from typing import Annotated, Literal

import pandas as pd
import pytest
from pydantic import BaseModel, Field

import lilith
from tests.support.tools import Bench


class Box(BaseModel):
    width: int


@lilith.tool(read_only=True)
def stock(
    part: str, unit: Literal["kg", "t"] = "kg", json: Annotated[int, Field(ge=0)] | None = None
):
    """Look up the stock.

    Args:
        part: The part's
            number.
    """
    return {"part": part, "unit": unit}


def test_the_schema_comes_from_the_signature_and_the_docstring():
    assert (stock.spec.description, stock.spec.effect) == ("Look up the stock.", "read")
    assert stock.spec.parameters == {
        "type": "object",
        "required": ["part"],
        "properties": {
            "part": {"type": "string", "description": "The part's number."},
            "unit": {"type": "string", "enum": ["kg", "t"], "default": "kg"},
            "json": {"type": "integer", "minimum": 0},
        },
    }
    assert stock("a") == {"part": "a", "unit": "kg"}


async def test_arguments_are_checked_and_converted(tmp_path):
    @lilith.tool
    async def widen(box: Box) -> int:
        return box.width * 2

    with Bench(tmp_path, stock, widen) as bench:
        assert await bench.text("widen", box={"width": "4"}) == "8"
        assert await bench.text("stock", part=7, unit=None) == '{"part":"7","unit":"kg"}'
        assert "unit: Input should be 'kg' or 't'" in await bench.error("stock", part="a", unit="g")
        assert "stock takes part, unit, json" in await bench.error("stock", name="a")
    assert widen.spec.effect == "write"


async def test_a_data_frame_arrives_whole(tmp_path):
    @lilith.tool
    def table():
        return pd.DataFrame({"n": range(200)})

    with Bench(tmp_path, table) as bench:
        assert "\n100,100\n" in await bench.text("table")


async def test_arrays_and_frames_inside_a_value_arrive_whole(tmp_path):
    @lilith.tool
    def figures():
        frame = pd.DataFrame({"n": range(2000)})
        return {"sum": frame.n.sum(), "array": frame.n.to_numpy(), "frame": frame}

    with Bench(tmp_path, figures) as bench:
        text = await bench.text("figures")
    assert text.startswith('{"sum":1999000,"array":[0,1,2,3,4,5,')


def spread(*parts):
    """Takes no names."""


def opaque(thing: Bench):
    """Has no JSON form."""


@pytest.mark.parametrize("function", [lambda: 1, spread, opaque, "read_file"])
def test_a_function_that_cannot_be_a_tool_is_refused(function):
    with pytest.raises(lilith.UsageError):
        lilith.tool(function)
