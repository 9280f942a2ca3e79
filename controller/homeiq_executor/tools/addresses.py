"""Which addresses a tool may connect to.

A name is resolved once and the checked addresses are used, which defeats DNS rebinding.
"""

import asyncio
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from homeiq_executor.tools.failures import CallRefused, Transient

_THIS_NETWORK = ip_network("0.0.0.0/8")  # Linux takes 0.0.0.0 to mean this host.
_NAT64 = ip_network("64:ff9b::/96")
_IPV6_LINK_LOCAL = ip_network("fe80::/10")


def _destination(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Return the IPv4 address inside a NAT64, IPv4-mapped or 6to4 address, else the address."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def objection(text: str, *, private: bool) -> str | None:
    """Why this address is refused, if it is. Raises ValueError if the text is not an address."""
    address = _destination(ip_address(text))
    if address.is_link_local:
        return "a link-local address, which is never allowed"
    special = address.is_reserved or address.is_multicast or address in _THIS_NETWORK
    if special and not address.is_loopback:
        return "a reserved address, which is never allowed"
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    if (site_local or not address.is_global) and not private:
        return "a loopback or private address, which needs `private: true`"
    return None


def require_allowed(address: str, *, private: bool) -> None:
    if reason := objection(address, private=private):
        raise CallRefused(f"the upstream's name leads to {reason}")


async def resolve(host: str, *, private: bool) -> list[str]:
    """The addresses to try. One forbidden address refuses the whole name.

    The exception is fe80::/10, which is skipped if the name has other addresses: every IPv6
    interface has such an address, and mDNS lists it for a name like homeassistant.local.
    """
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        raise Transient("the upstream's name cannot be resolved", unsent=True) from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    addresses = [one for one in addresses if ip_address(one) not in _IPV6_LINK_LOCAL] or addresses
    for address in addresses:
        require_allowed(address, private=private)
    return addresses
