"""Models and the clouds' logins behind an office's own certificate authority."""

import datetime
import hashlib
import ipaddress
import json
import os
import socket
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from lilith.core import network
from lilith.core.errors import ModelError
from tests.providers.test_clouds import AWS_KEYS, aws_stream, setenv  # noqa: F401
from tests.support.provider import Say
from tests.support.requests import asking
from tests.support.site import Page, Site

TOKEN = {"access_token": "office-token", "expires_in": 3600, "token_type": "Bearer"}
ROLE = """<AssumeRoleResponse><AssumeRoleResult><Credentials>
<AccessKeyId>ASIAOFFICE</AccessKeyId><SecretAccessKey>made-up</SecretAccessKey>
<SessionToken>office-token</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleResult></AssumeRoleResponse>"""


def as_json(value):
    return Page(json.dumps(value), content_type="application/json")


def private(key):
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    look_up = socket.getaddrinfo

    def fenced(host, *args, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise socket.gaierror(f"{host} is outside the test")
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", fenced)
    for variable in network.CA_VARIABLES:
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture(autouse=True)
def strict_by_default(monkeypatch):
    """Every Python is as strict about certificates as 3.13."""
    create = ssl.create_default_context

    def strict(*args, **options):
        context = create(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


@pytest.fixture
def office(tmp_path):
    """A site whose authority, in `root`, does not mark its basic constraints as critical."""
    root_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    issuer = x509.Name.from_rfc4514_string("CN=office")

    def signed(name, owner, extension):
        builder = x509.CertificateBuilder(issuer, name, owner.public_key(), 1, now - day, now + day)
        certificate = builder.add_extension(extension, False).sign(root_key, hashes.SHA256())
        return certificate.public_bytes(Encoding.PEM)

    name_hash = hashlib.sha1(issuer.public_bytes()[2:]).digest()[3::-1].hex()  # as OpenSSL's
    (root := tmp_path / "authorities" / f"{name_hash}.0").parent.mkdir()
    root.write_bytes(signed(issuer, root_key, x509.BasicConstraints(True, None)))
    here = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    own = signed(x509.Name.from_rfc4514_string("CN=site"), key, here)
    (tmp_path / "site.pem").write_bytes(own + private(key))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "site.pem")
    with Site(tls) as site:
        site.root = root
        yield site


@pytest.fixture(params=["file", "folders"])
def trusted(request, office, monkeypatch, tmp_path):
    if request.param == "file":
        monkeypatch.setenv("SSL_CERT_FILE", str(office.root))
    else:
        (tmp_path / "empty").mkdir()
        listed = (tmp_path / "gone", tmp_path / "empty", office.root.parent)
        monkeypatch.setenv("SSL_CERT_DIR", ":".join(map(str, listed)))


def google_account(office, monkeypatch, tmp_path):
    office.pages["/token"] = as_json(TOKEN)
    account = {
        "type": "service_account",
        "project_id": "own-project",
        "client_email": "agent@own-project.example",
        "private_key": private(rsa.generate_private_key(65537, 1024)).decode(),
        "token_uri": f"{office.url}/token",
    }
    (tmp_path / "google.json").write_text(json.dumps(account))


def aws_role(office, monkeypatch, tmp_path):
    pytest.importorskip("boto3")
    office.pages["/"] = Page(ROLE, content_type="text/xml")
    lines = [
        "[default]",
        "role_arn=arn:aws:iam::123456789012:role/research",
        "source_profile=keys",
        "[profile keys]",
        *(f"{name.lower()}={value}" for name, value in AWS_KEYS.items()),
    ]
    (tmp_path / "aws-config").write_text("\n".join(lines))
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", office.url)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")


def azure_principal(office, monkeypatch, tmp_path):
    """With the tenant `adfs`, the library does not ask Microsoft whether it knows the host."""
    pytest.importorskip("azure.identity")
    office.pages["/token"] = as_json(TOKEN)
    office.pages["/adfs/.well-known/openid-configuration"] = as_json(
        {
            "issuer": f"{office.url}/adfs",
            "authorization_endpoint": f"{office.url}/authorize",
            "token_endpoint": f"{office.url}/token",
        }
    )
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
    monkeypatch.setenv("AZURE_AUTHORITY_HOST", office.url)
    for name, value in {"TENANT_ID": "adfs", "CLIENT_ID": "app", "CLIENT_SECRET": "x"}.items():
        monkeypatch.setenv(f"AZURE_{name}", value)


LOGINS = {
    "vertex": google_account,
    "vertex:claude-sonnet-5-5": google_account,
    "bedrock": aws_role,
    "azure:research": azure_principal,
}


@pytest.mark.parametrize("name", LOGINS)
async def test_a_login_trusts_the_offices_authority_and_is_kept(
    provider, model, office, trusted, monkeypatch, tmp_path, name
):
    LOGINS[name](office, monkeypatch, tmp_path)
    provider.play(aws_stream(Say("Yes.")) if name == "bedrock" else Say("Yes."))
    environment = dict(os.environ)
    assert (await model(name).complete(asking())).message.text == "Yes."
    asked = len(office.hits)
    await model(name).complete(asking())
    assert all("office-token" in str(seen.headers) for seen in provider.requests)
    assert (len(office.hits), dict(os.environ)) == (asked, environment)


@pytest.mark.parametrize("name", LOGINS)
async def test_a_login_refuses_an_unknown_authority_and_names_the_variable(
    provider, model, office, monkeypatch, tmp_path, name
):
    LOGINS[name](office, monkeypatch, tmp_path)
    with pytest.raises(ModelError, match="SSL_CERT_FILE"):
        await model(name).complete(asking())
    assert (office.hits, provider.requests) == ([], [])


async def test_awss_own_variable_for_certificates_still_holds(
    provider, model, office, monkeypatch, tmp_path
):
    aws_role(office, monkeypatch, tmp_path)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(office.root))
    provider.play(aws_stream(Say("Yes.")))
    assert (await model("bedrock").complete(asking())).message.text == "Yes."


async def test_a_login_service_that_is_down_is_an_outage(model, office, monkeypatch, tmp_path):
    aws_role(office, monkeypatch, tmp_path)
    with Site() as closed:
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", closed.url)
    with pytest.raises(ModelError) as caught:
        await model("bedrock").complete(asking())
    assert caught.value.cause == "outage"


async def test_a_model_is_reached_under_the_offices_authority(model, office, trusted, monkeypatch):
    whole = {"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}]}
    office.pages["/v1/chat/completions"] = as_json(whole)
    monkeypatch.setenv("DEEPSEEK_BASE_URL", f"{office.url}/v1")
    assert (await model("deepseek").complete(asking())).message.text == "Yes."


def test_the_systems_authorities_are_not_held_to_the_strict_rules_either():
    context = network.new_tls_context(None)
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED


def test_other_programs_get_the_same_certificates(office, trusted):
    root = ssl.PEM_cert_to_DER_cert(office.root.read_text())
    assert network.certificates_in(network.custom_ca()) == [root]
    (variable,) = network.standard_variables().keys() & network.CA_VARIABLES
    assert variable in os.environ
