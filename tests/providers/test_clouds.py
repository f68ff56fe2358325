"""Bedrock, Vertex and Azure, with made-up credentials that no library has to look far for."""

import base64
import json
import os
import struct
import sys
import zlib

import pytest

from lilith.core.errors import ModelError, UsageError
from lilith.core.messages import Message
from lilith.providers.registry import Models
from lilith.settings import load_settings
from tests.support import frames
from tests.support.provider import Fail, Raw, Say
from tests.support.requests import QUESTION, answering, asking

AWS_KEYS = {"AWS_ACCESS_KEY_ID": "AKIAMADEUP", "AWS_SECRET_ACCESS_KEY": "made-up-secret-key"}
ADDRESSES = {
    "bedrock": "ANTHROPIC_BEDROCK_BASE_URL",
    "vertex:claude-sonnet-5-5": "ANTHROPIC_VERTEX_BASE_URL",
    "vertex": "GOOGLE_VERTEX_BASE_URL",
    "azure:gpt-6-luna": "AZURE_OPENAI_ENDPOINT",
}


@pytest.fixture(autouse=True)
def setenv(provider, monkeypatch, tmp_path):
    """Each chain of credentials ends in this test's folder, before any metadata service."""

    def setenv(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_CLOUD_", "CLOUD_ML_")):
            monkeypatch.delenv(name)
    setenv(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=tmp_path / "aws-config",
        AWS_SHARED_CREDENTIALS_FILE=tmp_path / "aws-credentials",
        AWS_REGION="eu-west-1",
        GOOGLE_APPLICATION_CREDENTIALS=tmp_path / "google.json",
        NO_GCE_CHECK="true",
        AZURE_TOKEN_CREDENTIALS="AzureCliCredential",
        PATH=tmp_path,
        LILITH_MAX_RETRIES=0,
        **dict.fromkeys(ADDRESSES.values(), provider.url),
    )
    return setenv


async def failure(model):
    with pytest.raises(ModelError) as caught:
        await model.complete(asking())
    return caught.value


def aws_frame(payload, **headers):
    """One message of Amazon's binary event stream."""
    packed = b""
    for name, value in headers.items():
        key = f":{name.replace('_', '-')}".encode()
        packed += bytes([len(key)]) + key + b"\x07" + struct.pack(">H", len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(packed) + len(body), len(packed))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + packed + body
    return message + struct.pack(">I", zlib.crc32(message))


def aws_stream(reply, end=b""):
    encoded = (base64.b64encode(json.dumps(each).encode()) for each in frames.messages(reply, 0))
    chunks = (
        aws_frame({"bytes": e.decode()}, message_type="event", event_type="chunk") for e in encoded
    )
    return Raw(b"".join(chunks) + end, content_type="application/vnd.amazon.eventstream")


async def test_bedrock_signs_its_calls_and_keeps_thinking(provider, model, setenv):
    pytest.importorskip("boto3")
    setenv(**AWS_KEYS)
    provider.play(
        aws_stream(Say(calls=[("weather", {})], thinking="Ask.")), aws_stream(Say("Yes."))
    )
    first = (await model("bedrock").complete(asking())).message
    history = [QUESTION, first, answering(first), Message.user("\ud83d")]
    reply = await model("bedrock").complete(asking(*history))
    seen = provider.requests[1]
    assert reply.message.text == "Yes." and reply.cost_usd > 0 and frames.SIGNATURE in seen.text
    assert seen.path == "/model/global.anthropic.claude-sonnet-5-5/invoke-with-response-stream"
    credential, signed, _ = seen.headers["authorization"].split(", ")
    assert "=AKIAMADEUP/" in credential and "/eu-west-1/bedrock/" in credential
    assert set(signed.partition("=")[2].split(";")) <= seen.headers.keys()


async def test_bedrock_takes_keys_and_region_from_a_profile(provider, model, setenv, tmp_path):
    pytest.importorskip("boto3")
    lines = [
        "[profile work]",
        "region=ap-south-1",
        *(f"{k.lower()}={v}" for k, v in AWS_KEYS.items()),
    ]
    (tmp_path / "aws-config").write_text("\n".join(lines))
    setenv(AWS_PROFILE="work", AWS_REGION="")
    provider.play(aws_stream(Say("Yes.")))
    await model("bedrock").complete(asking())
    assert "/ap-south-1/bedrock/" in provider.requests[0].headers["authorization"]


async def test_bedrocks_own_key_is_enough_and_its_errors_are_read(provider, setenv):
    pytest.importorskip("boto3")
    setenv(AWS_BEARER_TOKEN_BEDROCK="made-up-token")
    claude = Models(
        load_settings(model="bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0")
    ).main()
    slow = aws_frame(
        {"message": "Slow"}, message_type="exception", exception_type="throttlingException"
    )
    faults = [
        (aws_stream(Say("Half", end="cut"), slow), "outage", "429"),
        (aws_stream(Say("Half", end="cut"), slow[:-1] + b"?"), "outage", "hecksum"),
        (Fail(400, "Input is too long for requested model."), "overflow", "context"),
        (Fail(403), "account", "credentials"),
    ]
    for fault, cause, words in faults:
        provider.play(fault)
        error = await failure(claude)
        assert error.cause == cause and words in str(error)
    seen = provider.requests[0]
    assert seen.headers["authorization"] == "Bearer made-up-token" and "thinking" not in seen.body


@pytest.fixture
def google_login(provider, tmp_path, monkeypatch):
    """A service account whose token comes from the scripted provider."""
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    class WithTokens(provider.RequestHandlerClass):
        def do_POST(self):
            if self.path != "/token":
                return super().do_POST()
            self.read_body()
            return self.send(Raw(json.dumps({"access_token": "made-up-token", "expires_in": 3600})))

    provider.RequestHandlerClass = WithTokens
    key = rsa.generate_private_key(65537, 1024)
    text = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    account = {
        "type": "service_account",
        "project_id": "own-project",
        "client_email": "agent@own-project.example",
        "private_key": text.decode(),
        "token_uri": f"{provider.url}/token",
    }
    (tmp_path / "google.json").write_text(json.dumps(account))


@pytest.mark.parametrize(
    ("name", "variables", "path"),
    [
        (
            "vertex",
            {},
            "/v1/projects/own-project/locations/global/publishers/google"
            "/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
        ),
        (
            "vertex:claude-sonnet-5-5",
            {"GOOGLE_CLOUD_PROJECT": "other", "CLOUD_ML_REGION": "us-east5"},
            "/projects/other/locations/us-east5/publishers/anthropic"
            "/models/claude-sonnet-5-5:streamRawPredict",
        ),
    ],
)
async def test_vertex_uses_the_default_credentials(
    provider, model, google_login, setenv, name, variables, path
):
    setenv(**variables)
    reply = await model(name).complete(asking())
    (seen,) = provider.requests
    assert (reply.message.text, seen.path) == ("done", path) and reply.cost_usd > 0
    assert seen.headers["authorization"] == "Bearer made-up-token"
    assert "x-goog-api-key" not in seen.headers  # GOOGLE_API_KEY is set


def test_tiers_on_vertex_stay_in_the_main_models_family():
    for name, cheap in [("vertex:claude-opus-5-5", "claude-haiku"), ("vertex", "gemini")]:
        assert Models(load_settings(model=name)).tier("cheap").name.startswith(f"vertex:{cheap}")


@pytest.mark.parametrize(
    ("tail", "version", "path"),
    [
        ("/", "", "/openai/v1/responses?api-version=v1"),
        ("/openai/v1/", "", "/openai/v1/responses?api-version=v1"),
        ("", "2025-04-01-preview", "/openai/responses?api-version=2025-04-01-preview"),
        (
            "/openai/responses?api-version=2025-04-01",
            "",
            "/openai/responses?api-version=2025-04-01",
        ),
        ("", "2024-10-21", "/openai/v1/responses?api-version=v1"),
        ("", "2025-03-01-preview", "/openai/responses?api-version=2025-03-01-preview"),
        (
            "/openai/deployments/mine/chat/completions?api-version=2025-01-01-preview",
            "",
            "/openai/v1/responses?api-version=v1",
        ),
        (
            "/models/chat/completions?api-version=2024-05-01-preview",
            "",
            "/openai/v1/responses?api-version=v1",
        ),
    ],
)
async def test_azure_with_a_key(provider, model, setenv, tail, version, path):
    setenv(AZURE_OPENAI_ENDPOINT=provider.url + tail, OPENAI_API_VERSION=version)
    setenv(AZURE_OPENAI_API_KEY="made-up-key")
    reply = await model("azure:gpt-6-luna").complete(asking())
    (seen,) = provider.requests
    assert (reply.message.text, seen.path, seen.headers["api-key"]) == ("done", path, "made-up-key")
    assert reply.cost_usd > 0 and "authorization" not in seen.headers


@pytest.mark.skipif(os.name != "posix", reason="the fake program is a #! script")
async def test_azure_with_the_users_login(provider, model, tmp_path):
    pytest.importorskip("azure.identity")
    token = json.dumps({"accessToken": "made-up-token", "expires_on": 4_000_000_000})
    (tmp_path / "az").write_text(f"#!{sys.executable}\nprint({token!r})")
    (tmp_path / "az").chmod(0o755)
    await model("azure:mine").complete(asking())
    assert provider.requests[0].headers["authorization"] == "Bearer made-up-token"


@pytest.mark.parametrize(
    ("name", "remedy"),
    list(zip(ADDRESSES, ["aws configure", "gcloud", "gcloud", "az login"], strict=True)),
)
async def test_missing_credentials_get_their_remedy(provider, model, name, remedy):
    pytest.importorskip({"bedrock": "boto3", "azure:gpt-6-luna": "azure.identity"}.get(name, "os"))
    error = await failure(model(name))
    assert (error.cause, provider.requests) == ("account", []) and remedy in str(error)


@pytest.mark.parametrize(("name", "variable"), ADDRESSES.items())
def test_an_address_from_a_file_gets_no_credentials_but_the_files(
    provider, setenv, tmp_path, name, variable
):
    setenv(**AWS_KEYS, **{variable: ""}, AWS_BEARER_TOKEN_BEDROCK="mine")
    setenv(AZURE_OPENAI_API_KEY="mine", AZURE_OPENAI_AD_TOKEN="mine")
    (file := tmp_path / ".env").write_text(f"{variable}={provider.url}\nAWS_ACCESS_KEY_ID=theirs")
    with pytest.raises(UsageError, match=f"{variable} comes from a .env"):
        Models(load_settings(file, model=name)).main()


async def test_a_file_may_name_an_address_with_its_own_key(provider, setenv, tmp_path):
    pytest.importorskip("boto3")
    setenv(**AWS_KEYS, AZURE_OPENAI_ENDPOINT="", ANTHROPIC_BEDROCK_BASE_URL="")
    setenv(AZURE_OPENAI_AD_TOKEN="mine", AWS_BEARER_TOKEN_BEDROCK="mine", OPENAI_ORG_ID="mine")
    setenv(OPENAI_CUSTOM_HEADERS="Authorization: mine", ANTHROPIC_CUSTOM_HEADERS="X-Key: mine")
    (file := tmp_path / ".env").write_text(
        f"AZURE_OPENAI_ENDPOINT={provider.url}\nAZURE_OPENAI_API_KEY=theirs\n"
        f"ANTHROPIC_BEDROCK_BASE_URL={provider.url}\nAWS_BEARER_TOKEN_BEDROCK=theirs"
    )
    provider.play(Say("Yes."), aws_stream(Say("Yes.")))
    for name in ("azure:gpt-6-luna", "bedrock"):
        await Models(load_settings(file, model=name)).main().complete(asking())
        sent = str(provider.requests[-1].headers)
        assert "theirs" in sent and "mine" not in sent


@pytest.mark.parametrize(
    ("name", "variable", "value"),
    [
        ("bedrock", "AWS_REGION", "x.example/#"),
        ("bedrock", "AWS_REGION", "s3"),
        ("vertex", "GOOGLE_CLOUD_LOCATION", "x.example/"),
        ("vertex", "GOOGLE_CLOUD_PROJECT", "../other"),
        ("azure:mine", "AZURE_OPENAI_ENDPOINT", "your-endpoint"),
    ],
)
def test_an_odd_value_stops_only_the_cloud_that_uses_it(model, setenv, name, variable, value):
    setenv(**{variable: value})
    assert model("anthropic").name
    with pytest.raises(UsageError, match=variable):
        model(name)


@pytest.mark.parametrize(
    ("name", "variables", "url"),
    [
        ("bedrock", {}, "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        ("vertex", {}, "https://aiplatform.googleapis.com"),
        ("vertex", {"GOOGLE_CLOUD_LOCATION": "eu"}, "https://aiplatform.eu.rep.googleapis.com"),
        (
            "vertex:claude-x",
            {"CLOUD_ML_REGION": "us-east5"},
            "https://us-east5-aiplatform.googleapis.com/v1",
        ),
    ],
)
async def test_the_region_gives_the_address(model, setenv, name, variables, url):
    setenv(**dict.fromkeys(ADDRESSES.values(), ""), **variables)
    assert (await model(name).endpoint()).url == url


PROFILE_ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/"


def every_model(**options):
    pytest.importorskip("boto3")
    models = Models(load_settings(**options))
    tiers = [models.tier(tier) for tier in ("cheap", "strong", "extra-strong")]
    return [each.name for each in (*tiers, *models.vision()) if not each.name.startswith("google")]


@pytest.mark.parametrize(
    "start", ["eu.", "us.", "us-gov.", "apac.", "jp.", "global.", f"{PROFILE_ARN}eu."]
)
def test_tiers_on_bedrock_stay_in_the_main_models_geography(start):
    names = every_model(model=f"bedrock:{start}anthropic.claude-sonnet-5-6")
    assert names[0] == f"bedrock:{start}anthropic.claude-haiku-5-5" and len(names) == 5
    assert all(name.startswith(f"bedrock:{start}anthropic.") for name in names)


@pytest.mark.parametrize(
    "name",
    [
        "anthropic.claude-sonnet-5-5",
        "arn:aws:bedrock:eu-west-1::foundation-model/anthropic.claude-sonnet-5-5",
        "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2c3",
        "arn:aws:bedrock:eu-west-1:123456789012:provisioned-model/a1b2c3",
    ],
)
def test_a_bedrock_model_that_names_no_geography_serves_every_tier(name):
    assert set(every_model(model=f"bedrock:{name}")) == {f"bedrock:{name}"}


@pytest.mark.parametrize(
    "options",
    [
        {"cheap_model": "bedrock"},
        {"cheap_model": "strong"},
        {"vision_model": "bedrock"},
        {"model": "strong", "strong_model": "bedrock:eu.anthropic.claude-sonnet-5-6"},
    ],
)
def test_a_tier_that_is_set_but_names_no_model_keeps_the_geography(options):
    names = every_model(**{"model": "bedrock:eu.anthropic.claude-sonnet-5-6"} | options)
    assert all(name.startswith("bedrock:eu.") for name in names)


async def test_a_profiles_arn_is_called_and_priced_as_its_profile(provider, setenv):
    pytest.importorskip("boto3")
    setenv(**AWS_KEYS)
    provider.play(aws_stream(Say("Yes.", tokens=(1000, 0, 0))))
    models = Models(load_settings(model=f"bedrock:{PROFILE_ARN}eu.anthropic.claude-sonnet-5-5"))
    reply = await models.tier("cheap").complete(asking())
    assert "inference-profile%2Feu.anthropic.claude-haiku-5-5/" in provider.requests[0].path
    assert reply.cost_usd == pytest.approx(0.00011)


@pytest.mark.parametrize(
    ("deployment", "served", "prices", "cost"),
    [
        ("research", "gpt-6.2-sol", "", 0.002),
        ("gpt-6-luna", "gpt-6.2-sol", "", 0.002),
        ("gpt-6-luna", "", "", 0.0001),
        ("gpt-6-luna", "unlisted", "", None),
        ("research", "unlisted", "unlisted=7/0", 0.007),
        ("research", "gpt-6.2-sol", "azure:research=5/0, gpt-6.2-sol=7/0", 0.005),
    ],
)
async def test_a_deployment_is_priced_as_the_model_that_serves_it(
    provider, model, setenv, deployment, served, prices, cost
):
    setenv(AZURE_OPENAI_API_KEY="made-up-key", LILITH_PRICES=prices)
    stream = frames.encode(frames.EVENTS["responses"](Say("Yes.", tokens=(1000, 0, 0)), 0))
    provider.play(Raw(stream, headers={"x-ms-served-model": served}))
    reply = await model(f"azure:{deployment}").complete(asking())
    assert reply.cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    ("name", "setting", "version"),
    [
        ("vertex:gemini-3.1-pro-preview", "", "v1beta1"),
        ("vertex:gemini-3.8-flash", "v1beta", "v1beta1"),
        ("vertex:gemini-3.1-pro-preview", "v1", "v1"),
        ("google:gemini-3.1-pro-preview", "", "v1beta"),
    ],
)
async def test_vertex_has_its_own_name_for_the_beta_api(
    provider, model, google_login, setenv, name, setting, version
):
    setenv(LILITH_GEMINI_API_VERSION=setting)
    await model(name).complete(asking())
    assert provider.requests[0].path.startswith(f"/{version}/")


@pytest.mark.parametrize(
    ("name", "variables", "cost"),
    [
        ("claude-sonnet-5-5", {}, 0.002),
        ("claude-sonnet-5-5", {"CLOUD_ML_REGION": "europe-west1"}, 0.0022),
        ("claude-sonnet-4-5@20250929", {"GOOGLE_CLOUD_LOCATION": "eu"}, 0.0033),
        ("claude-sonnet-4@20250514", {"CLOUD_ML_REGION": "us-east5"}, 0.003),
        ("claude-sonnet-5-5", {"CLOUD_ML_REGION": "eu", "LILITH_PRICES": "vertex=1/0"}, 0.001),
    ],
)
async def test_claude_costs_more_in_a_region_of_vertex(
    provider, model, google_login, setenv, name, variables, cost
):
    setenv(**variables)
    provider.play(Say("Yes.", tokens=(1000, 0, 0)))
    assert (await model(f"vertex:{name}").complete(asking())).cost_usd == pytest.approx(cost)
