"""Recognize loopback hosts without a DNS lookup, because the owner of a name can resolve it to any address."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit


def is_loopback_host(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def is_loopback_host_header(host_header: str) -> bool:
    """Return True if an HTTP `Host` header names a loopback host, with any port."""
    try:
        return is_loopback_host(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
