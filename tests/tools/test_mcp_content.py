import base64
import json
from types import SimpleNamespace

import pytest

from tests.support.tools import Bench

types = pytest.importorskip("mcp.types", reason="needs the mcp extra")
content = pytest.importorskip("lilith.tools.mcp_tools")
flattened = pytest.importorskip("lilith.tools.mcp_tools").flattened

TEXT = {"type": "string"}


@pytest.fixture
def ctx(tmp_path):
    with Bench(tmp_path) as bench:
        yield SimpleNamespace(
            workspace=bench.workspace, services=bench.services, withheld=lambda source: False
        )


async def shown(ctx, *blocks, data=None):
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    result = types.CallToolResult.model_validate({"content": blocks, "structuredContent": data})
    return (await content.output_of(ctx, result)).text


def embedded(uri, data, kind=None):
    resource = {"uri": uri, "mimeType": kind, "blob": base64.b64encode(data).decode()}
    return {"type": "resource", "resource": resource}


async def test_structured_content_is_shown_beside_a_summary(ctx):
    assert await shown(ctx, "One site.", data={"town": "Årlen"}) == 'One site.\n{"town": "Årlen"}'
    assert await shown(ctx, data={"result": []}) == '{"result": []}'


@pytest.mark.parametrize(
    ("texts", "data"),
    [
        ([json.dumps({"kilns": 41}, indent=2)], {"kilns": 41}),
        (["41"], {"result": "41"}),
        (["41"], {"result": 41}),
        (['{"a": 1}', '{"a": 2}'], {"result": [{"a": 1}, {"a": 2}]}),
    ],
)
async def test_structured_content_that_repeats_the_text_is_shown_once(ctx, texts, data):
    assert await shown(ctx, *texts, data=data) == "\n".join(texts)


@pytest.mark.parametrize(
    ("block", "suffix"),
    [
        (embedded("depot://exports/sites.csv", b"41"), ".csv"),
        (embedded("file:///../../report", b"41", "application/pdf"), ".pdf"),
        (embedded("depot://", b"41"), ".bin"),
        ({"type": "audio", "mimeType": "audio/mpeg", "data": "NDE="}, ".mp3"),
    ],
)
async def test_an_embedded_file_is_saved_in_the_workspace(ctx, block, suffix):
    text = await shown(ctx, block)
    (file,) = (ctx.workspace.root / content.FOLDER).iterdir()
    assert (file.suffix, file.read_bytes()) == (suffix, b"41") and file.name in text


async def test_an_embedded_file_that_leaks_is_not_saved(ctx):
    ctx.withheld = lambda source: "the answer" in source.text
    assert await shown(ctx, embedded("depot://a.txt", b"the answer")) == "Nothing was saved."
    assert not (ctx.workspace.root / content.FOLDER).exists()


def test_a_union_of_references_becomes_one_object_and_a_sentence():
    def way(kind, name):
        properties = {"kind": {"const": kind}, name: TEXT}
        return {"properties": properties, "required": ["kind", name]}

    definitions = {"Town": way("town", "postcode"), "Ship": way("ship", "name")}
    branches = [{"$ref": f"#/$defs/{name}"} for name in definitions]
    schema, words = flattened({"$defs": definitions, "allOf": [{"oneOf": branches}]})
    assert schema["required"] == ["kind"] and not {"allOf", "oneOf"} & schema.keys()
    kinds = {"anyOf": [{"const": "town"}, {"const": "ship"}]}
    assert schema["properties"] == {"kind": kinds, "postcode": TEXT, "name": TEXT}
    assert words == "Give (kind='town', postcode) or (kind='ship', name)."


def test_a_union_of_requirements_is_told():
    ways = [{"required": ["a"]}, {"required": ["b"]}]
    schema, words = flattened({"properties": {"a": TEXT, "b": TEXT}, "anyOf": ways})
    assert "required" not in schema and words == "Give (a) or (b)."


def test_a_plain_schema_is_kept_and_a_circular_one_ends():
    plain = {"type": "object", "properties": {"a": TEXT}, "required": ["a"], "title": "A"}
    assert flattened(plain) == (plain, "")
    circle = {"$ref": "#/$defs/A", "$defs": {"A": plain | {"allOf": [{"$ref": "#/$defs/A"}] * 2}}}
    assert flattened(circle)[0]["properties"] == {"a": TEXT}
