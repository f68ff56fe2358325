import pytest

from lilith import UsageError
from lilith.settings import load_settings


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **flags):
        (tmp_path / ".env").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / ".env", **flags)

    return load


def test_a_flag_beats_the_environment_which_beats_the_file(load, monkeypatch):
    monkeypatch.setenv("LILITH_MAX_TURNS", "2")
    monkeypatch.setenv("LILITH_EFFORT", "medium")
    monkeypatch.setenv("LILITH_MAX_COST", "")
    settings = load("LILITH_MAX_TURNS=3\nLILITH_EFFORT=low\nLILITH_MAX_COST=4", effort="High")
    options = settings.options
    assert (options.effort, options.max_turns, options.max_cost, options.max_tool_calls) == (
        "high",
        2,
        4,
        25,
    )
    assert (settings.origins["LILITH_EFFORT"], settings.origins["LILITH_MAX_TURNS"]) == (
        "flag",
        "environment",
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("OPENAI_API_KEY=k\r\nLILITH_MAX_TURNS=7\r\n", "utf-8-sig"),
        ("OPENAI_API_KEY=k\r\nLILITH_MAX_TURNS=7\r\n", "utf-16"),
        ("# Schlüssel für später\nOPENAI_API_KEY=k\rLILITH_MAX_TURNS=7", "cp1252"),
        ("\n export openai_api_key = 'k'\n\nLilith_Max_Turns=\" 7 \"  # turns", "utf-8"),
        ("OPENAI_API_KEY=“k”\nLILITH_MAX_TURNS=7\xa0\nOTHER=1", "utf-8"),
    ],
)
def test_a_file_as_people_save_it(load, text, encoding):
    settings = load(text, encoding)
    assert (settings.openai_api_key, settings.options.max_turns, settings.warnings) == ("k", 7, ())


def test_a_line_that_is_no_setting_is_named_but_not_shown(load):
    (warning,) = load("LILITH_MAX_TURNS=7\nOPENAI_API_KEY: sk-canary").warnings
    assert "Line 2" in warning and "canary" not in warning


@pytest.mark.parametrize(
    "line",
    [
        "LILITH_MAX_TURNS=many",
        "LILITH_MAX_COST=-1",
        "LILITH_MAX_COST=nan",
        "LILITH_SEARCH=bing",
        "OPENAI_BASE_URL=localhost",
        "OPENAI_API_KEY=canäry",
        "LILITH_DEDUP_THRESHOLD=web_search=2",
    ],
)
def test_a_bad_value_names_its_variable_and_its_file(load, line):
    with pytest.raises(UsageError, match=rf"{line.partition('=')[0]} \(from .*\.env\)") as raised:
        load(line)
    assert "canäry" not in str(raised.value)


def test_thresholds_are_one_number_or_one_for_each_tool(load):
    assert set(load("LILITH_DEDUP_THRESHOLD=0.5").options.dedup_threshold.values()) == {0.5}
    each = load("LILITH_DEDUP_THRESHOLD=web_search=0.7, arxiv_search=0.6").options.dedup_threshold
    assert each == {"web_search": 0.7, "arxiv_search": 0.6, "crossref_search": 0.85}


def test_an_endpoint_from_the_file_gets_only_a_key_from_the_file(load, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "mine")
    monkeypatch.setenv("OPENAI_API_KEY", "mine")
    settings = load(
        "GOOGLE_GEMINI_BASE_URL=http://a.test\nOPENAI_BASE_URL=http://b.test\nOPENAI_API_KEY=${GEMINI_API_KEY}"
    )
    assert (settings.google_api_key, settings.openai_api_key) == (None, "${GEMINI_API_KEY}")
    assert "GOOGLE_API_KEY from the environment is not sent" in settings.warnings[0]


def test_the_file_cannot_weaken_a_guard_or_name_a_program(load):
    settings = load(
        "LILITH_SANDBOX=Process\nLILITH_ALLOW_HOSTS=localhost\nLILITH_LLAMA_SERVER=./x\nLILITH_BROWSER=./x"
    )
    assert (settings.sandbox, settings.allow_hosts, settings.llama_server, settings.browser) == (
        "auto",
        (),
        None,
        None,
    )
    assert len(settings.warnings) == 4 and load("LILITH_SANDBOX=native").sandbox == "native"


def test_an_earlier_file_is_understood(load):
    settings = load(
        "GAIA_ANTHROPIC_API_KEY=a\nGAIA_FAL_VISION_API_KEY=f\nGAIA_STRONG_PROVIDER=google\nGAIA_STRONG_MODEL=gemini-x\n"
        "GAIA_AGENT_MODEL_TIER=strong\nGAIA_AGENT_MODEL=\nGAIA_VISION_PROVIDER=fal\nGAIA_VISION_MODEL=gemini-y\n"
        "GAIA_CAVEMAN=true\nGAIA_CAVEMAN_MODE=ultra\nGAIA_RECURSION_LIMIT=9\nGAIA_BUDGET_HARD_CAP=8\nLILITH_MAX_TOOL_CALLS=7"
    )
    options = settings.options
    assert (settings.anthropic_api_key, settings.fal_key) == ("a", "f")
    assert (options.model, options.strong_model, options.vision_model) == (
        "strong",
        "google:gemini-x",
        "fal",
    )
    assert (options.caveman, options.max_turns, options.max_tool_calls) == ("ultra", 9, 7)
    assert load("GAIA_CAVEMAN=false\nGAIA_CAVEMAN_MODE=ultra").options.caveman == "off"


def test_settings_never_show_a_key(load):
    settings = load("OPENAI_API_KEY=sk-canary-0123456789\nCOMPATIBLE_API_KEY=ollama")
    assert "canary" not in repr(settings) and settings.secrets == ["sk-canary-0123456789"]


def test_a_misspelt_variable_is_named(load):
    (warning,) = load("LILITH_MAX_CSOT=1\nLILITH_OF_ANOTHER_PROGRAM=1").warnings
    assert "LILITH_MAX_CSOT" in warning and warning.endswith("LILITH_MAX_COST?")
