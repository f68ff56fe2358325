import asyncio
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

import lilith
from lilith import ModelError, ScriptedModel
from lilith.core import errors
from lilith.report import tracing
from lilith.settings import load_settings
from tests.support import runs
from tests.support.runs import billed, look_up, run
from tests.support.scripts import use

proto = pytest.importorskip(
    "opentelemetry.proto.collector.trace.v1.trace_service_pb2", reason="needs the tracing extra"
)
otlp = pytest.importorskip("lilith.report.spans")
ERROR = 2


class Collector(ThreadingHTTPServer):
    """Decodes what it is sent. It replies only while `replying` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.spans, self.resource, self.status = [], [], {}, 200
        self.replying = threading.Event()
        self.replying.set()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def lineage(self, span):
        parents = [other for other in self.spans if other.span_id == span.parent_span_id]
        return [*(self.lineage(parents[0]) if span.parent_span_id else []), span.name]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.posts.append((self.path, self.headers, body))
        for group in proto.ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.resource = attributes(group.resource)
            self.server.spans += [span for scope in group.scope_spans for span in scope.spans]
        if self.server.replying.is_set():
            self.send_response(self.server.status)
            self.end_headers()
        self.server.replying.wait()

    def log_message(self, *_):
        pass


def attributes(owner):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in owner.attributes}


@pytest.fixture
def collector(monkeypatch):
    monkeypatch.setattr(tracing, "WAIT_SECONDS", 20)  # for a busy machine
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        yield server
        server.replying.set()
        server.shutdown()


def test_spans_carry_both_conventions(collector):
    model = ScriptedModel([billed(use("look_up", word="ash")), "Hot."])
    model.name = "google:some-model"
    run(model, thread="pots")
    assert collector.posts[0][0] == "/v1/traces" and collector.resource["service.name"] == "lilith"
    root, asking, tool, answering, _ = map(attributes, collector.spans)
    assert root.items() >= {
        ("openinference.span.kind", "AGENT"),
        ("gen_ai.operation.name", "invoke_agent"),
        ("input.value", "How hot was the kiln?"),
        ("output.value", "Hot."),
        ("session.id", "pots"),
    }
    assert asking.items() >= {
        ("openinference.span.kind", "LLM"),
        ("gen_ai.provider.name", "gcp.gemini"),
        ("gen_ai.request.model", "some-model"),
        ("gen_ai.usage.input_tokens", 1000),
        ("llm.token_count.prompt_details.cache_read", 750),
        ("llm.cost.total", 0.01),
        ("llm.output_messages.0.message.tool_calls.0.tool_call.function.name", "look_up"),
    }
    assert tool.items() >= {("openinference.span.kind", "TOOL"), ("gen_ai.tool.name", "look_up")}
    assert "How hot" in asking["input.value"]
    assert answering["input.value"] == tool["output.value"] == "about ash"


@pytest.mark.parametrize(
    ("scenario", "between"),
    [
        (runs.team, ["execute_tool delegate", "invoke_agent member.1"]),
        (runs.from_code, ["execute_tool run_python"]),
    ],
)
def test_spans_nest(collector, scenario, between):
    scenario()
    [inner] = collector.named("execute_tool look_up")
    assert collector.lineage(inner) == ["invoke_agent lilith", *between, inner.name]
    by_id = {span.span_id: span for span in collector.spans}
    for span in collector.spans:
        parent = by_id[span.parent_span_id or span.span_id]
        assert parent.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
        assert span.end_time_unix_nano <= parent.end_time_unix_nano


def test_a_resume_joins_the_trace_and_a_replay_sends_nothing(collector):
    model = ScriptedModel([use("look_up", word="ash"), ModelError("Down.", "outage"), "Hot."])
    path = run(model).path
    failed = [(s.name, s.status.message) for s in collector.spans if s.status.code == ERROR]
    assert failed == [("invoke_agent lilith", "Down."), ("chat", "Down.")]
    lilith.resume(path, model=model, tools=[look_up])
    assert len(collector.named("execute_tool look_up")) == 1
    assert len({span.trace_id for span in collector.spans}) == 1
    assert len({span.span_id for span in collector.spans}) == len(collector.spans)
    assert collector.lineage(collector.spans[-1]) == [*["invoke_agent lilith"] * 2, "check"]
    assert lilith.replay(path).answer == "Hot." and len(collector.posts) == 2


def test_a_resume_sends_what_a_killed_process_could_not(collector, monkeypatch):
    with monkeypatch.context() as off:
        off.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
        killed = runs.cut_after(run([use("look_up", word="ash"), "Hot."]), "turn.1/tool.1")
    lilith.resume(killed.path, model=ScriptedModel(["Hot."]), tools=[look_up])
    [tool] = collector.named("execute_tool look_up")
    assert collector.lineage(tool) == ["invoke_agent lilith", tool.name]


async def test_a_cancelled_run_is_sent(collector):
    with anyio.CancelScope() as scope:
        model = ScriptedModel(lambda request: scope.cancel() or use("look_up", word="ash"))
        await lilith.ask_async("Hot?", model=model, tools=[look_up])
    assert attributes(collector.spans[0])["lilith.status"] == "interrupted"


def test_no_key_is_in_a_span(collector, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", "search-key-0123456789")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20token-0123456789")
    keys = "search-key-0123456789 token-0123456789 \ud83d"
    run([use("look_up", word=keys), ModelError(keys)], keys)
    [(_, headers, body)] = collector.posts
    assert headers["authorization"] == "Bearer token-0123456789"
    assert b"0123456789" not in body and b"[key removed]" in body


def test_each_service_gets_its_own_headers_alone(collector, monkeypatch):
    for name, value in {
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=otlp-key",
        "ARIZE_COLLECTOR_ENDPOINT": f"{collector.url}/arize/v1",
        "ARIZE_SPACE_ID": "space",
        "ARIZE_API_KEY": "arize-key",
        "LANGCHAIN_ENDPOINT": collector.url,
        "LANGCHAIN_TRACING_V2": "true",
        "LANGCHAIN_API_KEY": "smith-key",
        "LANGCHAIN_PROJECT": "pots",
    }.items():
        monkeypatch.setenv(name, value)
    run(["Hot."])
    names = ("x-team", "authorization", "arize-space-id", "x-api-key", "langsmith-project")
    assert {path: [got[n] for n in names if n in got] for path, got, _ in collector.posts} == {
        "/v1/traces": ["otlp-key"],
        "/arize/v1/traces": ["arize-key", "space"],
        "/otel/v1/traces": ["smith-key", "pots"],
    }
    with_project = [path for path, _, body in collector.posts if b"openinference.project" in body]
    assert with_project == ["/arize/v1/traces"]


def test_an_endpoint_from_a_file_gets_no_header_from_the_environment(
    collector, monkeypatch, tmp_path
):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-team=otlp-key")
    (tmp_path / ".env").write_text(f"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={collector.url}/mine")
    run(["Hot."], env_file=tmp_path / ".env")
    [(path, headers, _)] = collector.posts
    assert path == "/mine" and "x-team" not in headers


@pytest.mark.parametrize(
    ("variables", "urls"),
    [
        ("", []),
        ("LANGSMITH_API_KEY=k ARIZE_API_KEY=k", []),
        ("ARIZE_API_KEY=k ARIZE_SPACE_ID=s", ["https://otlp.arize.com/v1/traces"]),
        (
            "LANGSMITH_TRACING=true LANGSMITH_API_KEY=k",
            ["https://api.smith.langchain.com/otel/v1/traces"],
        ),
        (
            "LANGSMITH_TRACING=1 LANGSMITH_API_KEY=k LANGSMITH_ENDPOINT=http://localhost/api/v1",
            ["http://localhost/api/v1/otel/v1/traces"],
        ),
        ("OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost/v1/traces/", ["http://localhost/v1/traces"]),
    ],
)
def test_destinations(monkeypatch, variables, urls):
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    assert [target.url for target in tracing.destinations(load_settings())] == urls


async def test_runs_share_one_client(collector):
    otlp._client.cache_clear()
    await asyncio.gather(*(lilith.ask_async("?", model=ScriptedModel(["A."])) for _ in range(4)))
    assert len({span.trace_id for span in collector.spans}) == 4
    assert otlp._client.cache_info().misses == 1


def test_a_refusal_is_logged_and_fails_no_run(collector, caplog):
    collector.status = 401
    assert run(["Hot."]).outcome.status == "answered"
    assert "OTLP did not take the spans" in caplog.text


def test_a_closed_port_fails_no_run(monkeypatch):
    with Collector() as closed:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", closed.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    assert run(["Hot."]).outcome.status == "answered"


def python(code, **variables):
    code = f"import lilith, sys; print(lilith.ask('?', model=lilith.ScriptedModel(['A.']))); {code}"
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | variables, timeout=30, text=True)


def test_a_hanging_collector_holds_up_neither_the_run_nor_the_exit(collector):
    collector.replying.clear()
    assert python("", OTEL_EXPORTER_OTLP_TIMEOUT="600") == "A.\n"


async def test_the_event_loop_goes_on_while_a_collector_is_slow(collector):
    collector.replying.clear()
    asking = asyncio.create_task(lilith.ask_async("?", model=ScriptedModel(["A."])))
    while not (collector.posts or asking.done()):
        await asyncio.sleep(0.01)
    assert not asking.done()
    collector.replying.set()
    assert (await asking).answer == "A."


def test_tracing_that_is_off_imports_nothing():
    loaded = "[m for m in sys.modules if m.startswith(('opentelemetry', 'lilith.report.'))]"
    light = ["lilith.report.tracing", "lilith.report.unaudited"]  # which import no library
    assert python(f"print(sorted({loaded}))") == f"A.\n{light}\n"


def test_a_missing_extra_is_warned_of_once(collector, monkeypatch, caplog):
    monkeypatch.setitem(errors.MODULES, "tracing", "no_such_module")
    tracing._warn_of_missing_extra.cache_clear()
    assert [run(["Hot."]).outcome.status for _ in range(2)] == ["answered"] * 2
    assert caplog.text.count("--extra tracing") == 1 and not collector.posts
