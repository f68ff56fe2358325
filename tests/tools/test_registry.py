import json
import subprocess
import sys

import pytest

from lilith.core.errors import UsageError
from lilith.settings import load_settings
from lilith.tools import registry

RELEASED = """web_search fetch_url download wikipedia wayback read_file inspect_pdf run_python ls
grep glob_files write_file str_replace_editor inspect_visual_content transcribe_audio
youtube_transcript youtube_frame_at arxiv_search crossref_search count_journal_articles
filter_entities write_todos mark_todo_done""".split()  # noqa: SIM905


def names(tools):
    return [tool.spec.name for tool in tools]


def test_every_released_name_works_when_asked_for():
    asked = load_settings(builtin_tools=RELEASED)
    assert names(registry.builtin_tools(asked, has_vision=True)) == RELEASED
    stored = [*RELEASED, "delegate"]
    assert names(registry.tools_named(stored, load_settings(), has_vision=True)) == RELEASED


def test_tools_that_overlap_are_not_offered():
    offered = names(registry.builtin_tools(load_settings(), has_vision=True))
    assert not {"inspect_pdf", "youtube_frame_at", "str_replace_editor", "ls"} & set(offered)
    assert {"read_file", "inspect_visual_content", "write_file"} <= set(offered)


def test_a_tool_that_cannot_work_is_left_out_unless_it_was_asked_for():
    vision = ["inspect_visual_content"]
    assert registry.tools_named(vision, load_settings(), has_vision=False) == []
    with pytest.raises(UsageError, match="LILITH_VISION_MODEL"):
        registry.builtin_tools(load_settings(builtin_tools=vision), has_vision=False)


@pytest.mark.parametrize(("short", "tokens"), [(True, 1200), (False, 2400)])
def test_the_schemas_are_small(short, tokens):
    tools = registry.builtin_tools(load_settings(), has_vision=True, has_files=True, short=short)
    specs = [[tool.spec.name, tool.spec.description, tool.spec.parameters] for tool in tools]
    assert len(json.dumps(specs)) / 4 < tokens


def test_loading_the_tools_imports_neither_the_index_nor_the_audit():
    code = (
        "import sys; from lilith.tools import registry; "
        "[registry._load(name) for name in registry.MODULES]; print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "lilith.tools.file_search" in modules
    assert not {"lilith.index", "lilith.audit"} & set(modules)
