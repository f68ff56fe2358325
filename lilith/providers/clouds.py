"""Reaching Bedrock, Vertex and Azure: their settings, addresses, clients and login errors.

Everything here may block, as a cloud's library reads files and asks for tokens.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lilith.core import errors
from lilith.core.concurrency import in_thread
from lilith.core.errors import ModelError, UsageError
from lilith.providers.endpoint import Endpoint
from lilith.providers.retry import BrokenReplyError

if TYPE_CHECKING:
    from lilith.providers.cloud_logins import AwsLogin

AZURE_RESPONSES_SINCE = "2025-03-01"  # the first api-version that has the Responses API
# A region becomes part of a host's name, so anything else could send credentials elsewhere.
AWS_REGION = r"[a-z]{2,4}(-[a-z]+)+-\d+"
GOOGLE_REGION = r"global|us|eu|[a-z]+-[a-z]+\d+"
GOOGLE_PROJECT = r"[a-z0-9][a-z0-9.:-]*"
# An inference profile, or its ARN. What comes before the model's own name says where it may run.
_BEDROCK_PROFILE = re.compile(r"((?:arn:.*:inference-profile/)?[a-z-]+\.)anthropic\..+")


def check_settings(endpoint: Endpoint) -> None:
    """Raise a UsageError if a cloud's settings are wrong, without looking for credentials."""
    provider = endpoint.provider
    if endpoint.url and not endpoint.url.lower().startswith(("http://", "https://")):
        raise UsageError(f"{provider.url_variable} must start with http:// or https://.")
    if not endpoint.trusted and not has_credentials(endpoint):
        raise UsageError(
            f"{provider.url_variable} comes from a .env, so it is not sent your cloud login. "
            "Set it in the environment instead."
        )
    if provider.name == "bedrock":
        _aws_region(endpoint)
    elif provider.name == "vertex":
        google_region(endpoint)
        _google_project(endpoint)
    elif not endpoint.url:
        raise UsageError(
            f"azure needs its address. Set {provider.url_variable}, "
            "for example to https://NAME.openai.azure.com."
        )
    if not (provider.name == "azure" and has_credentials(endpoint)):
        errors.require(provider.name, provider.name)


def has_credentials(endpoint: Endpoint) -> bool:
    """Return whether the variables are enough, so that no SDK goes looking for the user's login."""
    given = endpoint.variables.keys()
    has_pair = given >= {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}
    return bool(endpoint.key) or has_pair or "AZURE_OPENAI_AD_TOKEN" in given


def _checked_variable(endpoint: Endpoint, pattern: str, *variables: str) -> str | None:
    """Return the first of these variables that is set. Raise UsageError if it is malformed."""
    for variable in variables:
        if value := endpoint.variables.get(variable):
            if not re.fullmatch(pattern, value):
                raise UsageError(f"{variable} is not valid: {value!r} is no name in that cloud.")
            return value
    return None


def _aws_region(endpoint: Endpoint) -> str | None:
    return _checked_variable(endpoint, AWS_REGION, "AWS_REGION", "AWS_DEFAULT_REGION")


def google_region(endpoint: Endpoint) -> str:
    """Return the Vertex region that the user set, or "global"."""
    return (
        _checked_variable(endpoint, GOOGLE_REGION, "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION")
        or "global"
    )


def _google_project(endpoint: Endpoint) -> str | None:
    return _checked_variable(
        endpoint, GOOGLE_PROJECT, "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"
    )


def with_regional_url(endpoint: Endpoint) -> Endpoint:
    """Return the endpoint with its region's address, which is needed to choose the proxy."""
    if endpoint.provider.name == "bedrock":
        region = _aws_region(endpoint) or _profiles_region(endpoint)
        url = endpoint.url or f"https://bedrock-runtime.{region}.amazonaws.com"
        return replace(endpoint, url=url, variables={**endpoint.variables, "AWS_REGION": region})
    if endpoint.url:
        return endpoint
    region = google_region(endpoint)
    wide = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    url = f"https://{wide.get(region, f'{region}-aiplatform')}.googleapis.com"
    if endpoint.provider.protocol == "messages":
        url += "/v1"
    return replace(endpoint, url=url)


def in_geography_of(chosen: str, default: str) -> str:
    """Return Bedrock's `default` model under the same profile, such as `eu.`, as the `chosen` one.

    A model of a single region, or an ARN that hides its geography, has no counterpart that is
    known to stay in the same place. It then stands in for the default.
    """
    if profile := _BEDROCK_PROFILE.fullmatch(chosen):
        return profile[1] + default.removeprefix("global.")
    return chosen


def _profiles_region(endpoint: Endpoint) -> str:
    """Return the region of the user's AWS profile. Raise a ModelError if it has none."""
    import boto3

    with signing_in(endpoint):
        if region := boto3.Session().region_name:
            return str(region)
    raise ModelError("bedrock needs a region. Set AWS_REGION, such as us-east-1.", "account")


def _bedrock(endpoint: Endpoint, **options: Any) -> Any:
    """Build a Bedrock client, with the key or the key pair that the variables hold."""
    from anthropic import AsyncAnthropicBedrock

    given = endpoint.variables
    if not endpoint.key and has_credentials(endpoint):
        options |= {
            "aws_access_key": given["AWS_ACCESS_KEY_ID"],
            "aws_secret_key": given["AWS_SECRET_ACCESS_KEY"],
            "aws_session_token": given.get("AWS_SESSION_TOKEN"),
        }
    return AsyncAnthropicBedrock(api_key=endpoint.key, aws_region=given["AWS_REGION"], **options)


def aws_login(endpoint: Endpoint) -> "AwsLogin | None":
    """Return the login that gives a Bedrock client its keys, unless the variables hold some."""
    if endpoint.provider.name != "bedrock" or has_credentials(endpoint):
        return None
    from lilith.providers import cloud_logins

    return cloud_logins.aws_login(endpoint.variables["AWS_REGION"])


def _vertex(endpoint: Endpoint, **options: Any) -> Any:
    """Build a Vertex client for Gemini or Claude, with the user's Google login."""
    from lilith.providers.cloud_logins import GoogleLogin

    credentials = GoogleLogin()
    region = google_region(endpoint)
    project = _google_project(endpoint) or credentials.project
    if not project:
        raise ModelError("needs a project. Set GOOGLE_CLOUD_PROJECT.", "account")
    options["credentials"] = credentials
    if endpoint.provider.protocol == "gemini":
        from google.genai import Client

        return Client(vertexai=True, project=project, location=region, **options)
    from anthropic import AsyncAnthropicVertex

    return AsyncAnthropicVertex(project_id=project, region=region, **options)


def _azure(endpoint: Endpoint, **options: Any) -> Any:
    """Build an Azure client, with a token, a key or else the user's login."""
    from openai import AsyncAzureOpenAI

    if token := endpoint.variables.get("AZURE_OPENAI_AD_TOKEN"):
        options["azure_ad_token"] = token
    elif endpoint.key:
        options["api_key"] = endpoint.key
    else:
        options["azure_ad_token_provider"] = _azure_login()
    # The portal shows the address with paths of several kinds. A dated version has no /v1.
    root = re.sub(r"(?<!/)/(openai(/.*)?|models)$", "", endpoint.url)
    version = _azure_version(endpoint)
    options["base_url"] = f"{root}/openai" if version[0].isdigit() else f"{root}/openai/v1"
    return AsyncAzureOpenAI(api_version=version, **options)


def _azure_version(endpoint: Endpoint) -> str:
    """Return the api-version that the user gave, or v1 where that one cannot serve Responses."""
    in_address = dict(endpoint.query).get("api-version")
    version = endpoint.variables.get("OPENAI_API_VERSION") or in_address or "v1"
    is_too_old = version[0].isdigit() and version < AZURE_RESPONSES_SINCE
    return "v1" if is_too_old else version


def _azure_login() -> Callable[[], Any]:
    from lilith.providers.cloud_logins import azure_login

    token = azure_login()
    return lambda: in_thread(token)


CLIENTS: dict[str, Callable[..., Any]] = {"bedrock": _bedrock, "vertex": _vertex, "azure": _azure}


@contextmanager
def signing_in(endpoint: Endpoint) -> Iterator[None]:
    """Turn a cloud library's errors in the block into a retryable error or advice to sign in."""
    provider = endpoint.provider
    try:
        yield
    except Exception as error:
        if not provider.login:
            raise
        passing, lasting = _library_errors(endpoint)
        is_distrusted = isinstance(error, lasting) and "CERTIFICATE_VERIFY_FAILED" in str(error)
        if is_distrusted or _stems_from(error, passing):
            raise BrokenReplyError(str(error)) from error
        if not isinstance(error, lasting):
            raise
        key = f"set {provider.key_variable}, or " if provider.key_variable else ""
        why = str(error).partition("\n")[0][:150].rstrip(".")
        told = f"could not sign in ({why}). To sign in, {key}{provider.login}."
        raise ModelError(told, "account") from error


def _stems_from(error: BaseException | None, kinds: tuple[type, ...]) -> bool:
    """Return whether the error is of these kinds, or was raised in answer to one that is."""
    while error is not None and not isinstance(error, kinds):
        error = error.__context__
    return error is not None


def _library_errors(endpoint: Endpoint) -> tuple[tuple[type, ...], tuple[type, ...]]:
    """Return the errors of a cloud's library that a retry may cure, and those of a failed login."""
    if endpoint.provider.name == "bedrock":
        from botocore import eventstream, exceptions

        passing = (eventstream.ParserError, exceptions.ConnectionError, exceptions.HTTPClientError)
        # botocore raises RuntimeError where renewed credentials have expired already.
        return passing, (exceptions.BotoCoreError, exceptions.ClientError, RuntimeError)
    if endpoint.provider.name == "vertex":
        from google.auth.exceptions import GoogleAuthError, TransportError

        return (TransportError,), (GoogleAuthError,)
    if has_credentials(endpoint):
        return (), ()  # Azure's library is not in use, and may not be installed
    from azure.core.exceptions import AzureError, ServiceRequestError

    return (ServiceRequestError,), (AzureError,)
