"""Debian's packages, checked against its signatures and unpacked. None of their scripts runs."""

from collections.abc import Iterable
from pathlib import Path

from homeiq_executor.build.cache import Cache
from homeiq_executor.build.programs import require, run

_KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
_DEBIAN_12_KEY = bytes.fromhex("B7C5D7D6350947F8")  # It signs Debian 13's archive too.


def extract(cache: Cache, suite: str, packages: Iterable[str], target: Path, *more: str) -> None:
    """Unpack the packages into `target`, with their dependencies and security updates.

    This needs no root. `more` holds further options for mmdebstrap.
    """
    _extract(suite, packages, target, *keyring_options(cache), *more)


def keyring_options(cache: Cache) -> list[str]:
    """Return mmdebstrap's options for a host whose Debian keyring is too old, as on Ubuntu 22.04.

    Such a keyring ends with Debian 11. Debian 11's archive holds a newer keyring package, whose
    signature the host can check.
    """
    require({"mmdebstrap": "mmdebstrap", f"/{_KEYRING}": "debian-archive-keyring"})
    if _DEBIAN_12_KEY in Path("/", _KEYRING).read_bytes():
        return []
    later = cache.get(
        "keyring", "bullseye", lambda out: _extract("bullseye", ["debian-archive-keyring"], out)
    )
    # mmdebstrap pins its apt sources to the host's keyring with `signed-by`, even when it is given
    # --keyring. The hook removes that pin.
    untie = r"""sed -i 's/ \[signed-by=[^]]*\]//' "$1/etc/apt/sources.list" """
    return [f"--keyring={later / _KEYRING}", f"--setup-hook={untie}"]


def _extract(suite: str, packages: Iterable[str], target: Path, *more: str) -> None:
    run(
        "mmdebstrap",
        "--variant=extract",
        "--mode=chrootless",
        "--skip=check/chrootless",
        "--architectures=amd64",
        '--aptopt=APT::Sandbox::User "root"',
        f"--include={','.join(packages)}",
        *more,
        suite,
        target,
    )
