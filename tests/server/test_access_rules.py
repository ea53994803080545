"""The rules of access, on made-up requests with no server."""

import pytest
from starlette.requests import HTTPConnection

from earful.errors import ForbiddenError, KeyRequiredError
from earful.request.settings import ServerSettings
from earful.server.http.access import check_key, check_origin, is_loopback


def local_request(headers):
    pairs = [(n.encode(), v.encode()) for n, v in ({"host": "localhost:8080"} | headers).items()]
    return HTTPConnection({"type": "http", "client": ("127.0.0.1", 1), "headers": pairs})


@pytest.mark.parametrize("host", ["192.0.2.7", "::ffff:192.0.2.7", "0.0.0.0", ""])
def test_other_machines_are_not_loopback(host):
    assert is_loopback("::ffff:127.0.0.1") and not is_loopback(host)


def test_the_servers_own_page_works_when_origins_are_narrowed():
    settings = ServerSettings(cors_origin=("https://app.example",))
    check_origin(local_request({"origin": "http://localhost:8080"}), settings)
    with pytest.raises(ForbiddenError):
        check_origin(local_request({"origin": "http://localhost:8081"}), settings)


@pytest.mark.parametrize("wrong", ["secre", "secrets", "SECRET", ""])
def test_only_the_whole_key_is_accepted_in_either_header(wrong):
    settings = ServerSettings(api_key=("secret",))
    owners = set()
    for header, prefix in (("authorization", "Bearer "), ("x-api-key", "")):
        owners.add(check_key(local_request({header: f"{prefix}secret"}), settings))
        with pytest.raises(KeyRequiredError):
            check_key(local_request({header: prefix + wrong}), settings)
    assert len(owners) == 1
