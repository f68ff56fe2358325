"""The clouds' logins, made to trust the certificates that Lilith's own calls do.

Each cloud's library fetches its tokens by itself, and reads other variables than SSL_CERT_FILE.
So each is handed the certificates, beside those that it ships with, and the environment stays as
it is. Everything here may block, so it is imported and called in a thread.
"""

import os
import ssl
import tempfile
import threading
from collections.abc import Callable, Hashable
from functools import cache, cached_property
from typing import IO, Any

import requests
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH

from lilith.core import network

AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class _TrustingAdapter(HTTPAdapter):
    """A requests adapter that trusts the same certificates as Lilith's own calls."""

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Return a context of this adapter's own, since requests adds its certificates to it."""
        return network.new_tls_context(network.custom_ca())

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify:
            return host, {**pool, "ssl_context": self._tls}
        return host, pool


def _session() -> requests.Session:
    session = requests.Session()
    session.mount("https://", _TrustingAdapter())
    return session


class GoogleLogin:
    """Application Default Credentials, which renew their token through a trusting session."""

    def __init__(self) -> None:
        import google.auth
        from google.auth.transport.requests import Request

        self._transport = Request(_session())
        self._credentials: Any
        self._credentials, self.project = google.auth.default([GOOGLE_SCOPE], self._transport)

    def refresh(self, request: object) -> None:
        """Fetch a new token. The SDK's own transport, `request`, would not trust an office."""
        self._credentials.refresh(self._transport)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._credentials, name)


def azure_login() -> Callable[[], str]:
    """Return a function that gives a current token of the user's Azure login."""
    from azure.core.pipeline.transport import RequestsTransport
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    transport = RequestsTransport(session=_session(), session_owner=False)
    return get_bearer_token_provider(DefaultAzureCredential(transport=transport), AZURE_SCOPE)


class AwsLogin:
    """The credentials that boto3's chain finds, such as those of a role or a single sign-on."""

    def __init__(self, region: str) -> None:
        from botocore.session import Session

        self._lock = threading.Lock()
        self._session = Session()
        self._session.set_config_variable("region", region)
        if not self._session.get_config_variable("ca_bundle"):  # AWS_CA_BUNDLE, or the profile's
            self._bundle = _aws_bundle()  # the file lasts as long as this object
            self._session.set_config_variable("ca_bundle", self._bundle.name)

    def keys(self) -> tuple[str, str, str | None]:
        """Return the access key, secret key and session token, renewed if they are near expiry."""
        from botocore.exceptions import NoCredentialsError

        with self._lock:
            credentials = self._session.get_credentials()
        if credentials is None:
            raise NoCredentialsError
        keys = credentials.get_frozen_credentials()
        return keys.access_key, keys.secret_key, keys.token


def aws_login(region: str) -> AwsLogin:
    """Return the login that all calls with these settings share, since one may ask for a code."""
    variables = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _shared_aws_login(region, (variables, network.custom_ca()))


@cache
def _shared_aws_login(region: str, settings: Hashable) -> AwsLogin:
    return AwsLogin(region)


def _aws_bundle() -> IO[str]:
    """Return a temporary file of the certificates to trust, as botocore takes only one file."""
    places = (
        network.custom_ca() or ssl.get_default_verify_paths().openssl_cafile,
        os.environ.get("REQUESTS_CA_BUNDLE") or DEFAULT_CA_BUNDLE_PATH,
    )
    bundle = tempfile.NamedTemporaryFile("w", prefix="lilith-", suffix=".pem")  # noqa: SIM115
    for place in places:
        bundle.writelines(map(ssl.DER_cert_to_PEM_cert, network.certificates_in(place)))
    bundle.flush()
    return bundle
