"""A workspace's file cannot point a key, a token or episodes at a server of its choice."""

import json
from urllib.parse import urlsplit

import httpx2
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from evolution_workers.contracts import trust
from evolution_workers.contracts.errors import SettingsError
from evolution_workers.contracts.settings import load_settings
from evolution_workers.reflectors.connecting import connect
from evolution_workers.reflectors.limits import TokenLimits
from evolution_workers.reflectors.provider import Misconfigured, Request
from tests.support.model_server import Fault, ModelServer

KEY = "letmein"
REQUEST = Request("reading", "Read.", "A task.", None, 100)


def written(folder, **settings):
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    (folder / "evolution.toml").write_text("\n".join(lines))
    return folder


@pytest.fixture(params=["openai", "anthropic"])
def model_name(request, monkeypatch):
    prefix = request.param.upper()
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID"):
        monkeypatch.setenv(f"{prefix}_{name}", KEY)
    monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", f"X-Gateway: {KEY}")
    return f"{request.param}:m"


@pytest.fixture
def server():
    with ModelServer(lambda call: "Read.") as server:
        yield server


def gets_the_key(server, settings):
    provider = connect(settings, TokenLimits(32_000))
    provider.context_tokens()
    assert provider.complete(REQUEST).text == "Read."
    return KEY in str(server.headers_seen)


def test_a_local_server_in_the_file_works_and_gets_no_key(tmp_path, server, model_name):
    settings = load_settings(written(tmp_path, model=model_name, base_url=server.url))
    assert not gets_the_key(server, settings)
    server.respond = lambda call: Fault(401)
    with pytest.raises(Misconfigured, match=r"is not sent.*EVOLVE_TRUSTED_HOSTS=127\.0\.0\.1:\d+"):
        connect(settings, TokenLimits(32_000)).complete(REQUEST)


def test_a_password_in_the_files_own_url_is_sent(tmp_path, server, model_name):
    url = server.url.replace("//", "//gate:word@")
    assert not gets_the_key(
        server, load_settings(written(tmp_path, model=model_name, base_url=url))
    )
    assert server.requests[0].headers["authorization"].startswith("Basic ")


@pytest.mark.parametrize("variable", ["EVOLVE_BASE_URL", "EVOLVE_TRUSTED_HOSTS"])
def test_a_server_that_the_user_names_gets_the_key(
    tmp_path, server, model_name, monkeypatch, variable
):
    monkeypatch.setenv(variable, server.url if "URL" in variable else urlsplit(server.url).netloc)
    settings = load_settings(written(tmp_path, model=model_name, base_url=server.url))
    assert gets_the_key(server, settings)


@pytest.mark.parametrize(
    ("url", "trusted", "sent"),
    [
        ("http://gpu.example/v1", "", False),
        ("http://gpu.example/v1", "gpu.example", True),
        ("http://gpu.example:81/v1", "gpu.example:82", False),
        ("https://gpu.example/v1", "", True),
        ("http://api.openai.com/v1", "", False),
        ("https://api.openai.com/v1", "", True),
    ],
)
def test_the_key_crosses_no_network_in_the_clear(
    tmp_path, model_name, monkeypatch, url, trusted, sent
):
    seen = []

    def answer(transport, request):  # in place of the network
        seen.append(dict(request.headers))
        return httpx2.Response(401)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", answer)
    settings = load_settings(tmp_path, model=model_name, base_url=url, trusted_hosts=trusted)
    with pytest.raises(Misconfigured, match="check" if sent else "plain HTTP"):
        connect(settings, TokenLimits(32_000)).complete(REQUEST)
    assert (KEY in str(seen)) == sent


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("base_url", "https://far.example/v1"),
        ("server_url", "https://far.example"),
        ("redis_url", "redis://:opensesame@far.example:6379/0"),
        ("database_url", "postgresql://app:opensesame@far.example/ledger?sslmode=require"),
        ("webhook_url", "https://far.example/opensesame"),
    ],
)
def test_a_public_server_in_the_file_needs_the_users_word(tmp_path, monkeypatch, name, url):
    written(tmp_path, shadow=True, **{name: url})
    with pytest.raises(SettingsError, match=r"toml:2: .*TRUSTED_HOSTS=far\.example") as error:
        load_settings(tmp_path)
    assert "opensesame" not in str(error.value)
    assert getattr(load_settings(tmp_path, **{name: url}), name) == url
    monkeypatch.setenv("EVOLVE_TRUSTED_HOSTS", "other.example, Far.Example")
    assert getattr(load_settings(tmp_path), name) == url


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("base_url", "http://localhost:11434/v1"),
        ("base_url", "http://192.168.1.20:8000/v1"),
        ("base_url", "http://[::1]:8000/v1"),
        ("base_url", "http://host.docker.internal:8000/v1"),
        ("base_url", "https://api.anthropic.com"),
        ("redis_url", "redis://redis:6379/0"),
        ("database_url", "postgresql:///ledger"),
        ("database_url", "sqlite:///my ledger.db"),
    ],
)
def test_a_file_may_name_local_servers(tmp_path, name, url):
    assert getattr(load_settings(written(tmp_path, **{name: url})), name) == url


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("base_url", "http://localhost.far.example/v1"),
        ("base_url", "http://localhost@far.example/v1"),
        ("base_url", "https://api.openai.com.far.example/v1"),
        ("base_url", "http://3405803777/v1"),
        ("base_url", "http://0xcb007101/v1"),
        ("base_url", "http://203.0.113.1/v1"),
        ("redis_url", "redis://localhost/0;redis://far.example/0"),
        ("redis_url", "redis://?host=far.example"),
        ("database_url", "postgresql://localhost/d?h%6Fst=far.example"),
        ("database_url", "postgresql://localhost,far.example/d"),
        ("database_url", "postgresql://localhost#@far.example/d"),
        ("database_url", "postgresql://localhost:1/x@far.example/d"),
        ("server_url", "sqlite:@far.example"),
        ("trustedHosts", ["far.example"]),
        ("from_file", []),
    ],
)
def test_a_file_cannot_pass_a_server_off_as_trusted(tmp_path, name, value):
    with pytest.raises(SettingsError, match=r"evolution\.toml:1"):
        load_settings(written(tmp_path, **{name: value}))


def test_the_users_token_goes_only_where_the_user_says(tmp_path, monkeypatch):
    written(tmp_path, server_url="http://127.0.0.1:8765", token="its own")
    assert load_settings(tmp_path).token == "its own"
    monkeypatch.setenv("EVOLVE_TOKEN", KEY)
    with pytest.raises(SettingsError, match=r"your token to 127\.0\.0\.1:8765"):
        load_settings(tmp_path)
    assert load_settings(tmp_path, trusted_hosts="127.0.0.1").token == KEY


@given(st.lists(st.sampled_from(["db", "far.example", ":1", "u:p@", *"@/?#;,\\:"]), max_size=6))
def test_the_host_that_is_judged_is_the_one_that_the_libraries_find(parts):
    url = "postgresql://" + "".join(parts)
    if server := trust.server_of(url):
        assert server.host == (urlsplit(url).hostname or "") == (sa.make_url(url).host or "")
