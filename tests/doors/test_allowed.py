"""The rule of --allow-url, as a function. Nothing here opens a connection."""

from ipaddress import IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.errors import OptionError
from earful.host.allowed import allows
from earful.request.settings import JobSettings, ServerSettings

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 127.0.0.1 127.9.9.9 168.63.129.16 169.254.1.1 172.16.0.1
    192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1
    ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2002:a00:1:: fc00::1 fd00::1 fe80::1%eth0
    fec0::1 ff0e::1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_public_leaves_out(address):
    assert not allows(["public"], "example.com", address)
    assert not allows(["public"], "public", address)


@given(st.ip_addresses(v=4))
def test_an_address_is_judged_the_same_inside_ipv6(address):
    wrapped = [f"::ffff:{address}", f"64:ff9b::{address}"]
    wrapped.append(str(IPv6Address(b"\x20\x02" + address.packed + bytes(10))))
    verdict = allows(["public"], "example.com", str(address))
    assert [allows(["public"], "example.com", each) for each in wrapped] == [verdict] * 3
    assert not allows([], "example.com", str(address))


@pytest.mark.parametrize(
    "rule, host, address, verdict",
    [
        ("Public", "example.com", "93.184.216.34", True),
        ("public", "example.com", "2606:2800:220:1::1", True),
        ("10.0.0.0/8", "nas", "10.1.2.3", True),
        ("10.0.0.0/8", "nas", "::ffff:10.1.2.3", True),
        ("10.0.0.0/8", "10.0.0.1", "11.0.0.1", False),
        ("fd00::/8", "nas", "fd00::5", True),
        (" NAS.lan.", "nas.LAN.", "192.168.1.5", True),
        ("nas.lan", "other.nas.lan", "192.168.1.5", False),
        ("nas.lan", "nas.lan.example.com", "93.184.216.34", False),
    ],
)
def test_rules(rule, host, address, verdict):
    assert allows(ServerSettings(allow_url=(rule,)).allow_url, host, address) == verdict


@pytest.mark.parametrize("rule", ["", "*", "http://nas", "nas:9000", "10.0.0.1/8", "10.0.0"])
def test_a_rule_that_would_not_do_what_it_says_is_refused(rule):
    with pytest.raises(OptionError, match="--allow-url must be"):
        ServerSettings(allow_url=(rule,))


@pytest.mark.parametrize("secret", ["", "whsec_", "whsec_a"])
def test_an_unusable_secret_is_refused(secret):
    with pytest.raises(OptionError, match="--webhook-secret"):
        JobSettings(webhook_secret=(secret,))
