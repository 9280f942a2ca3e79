"""Ansible module: all that the role needs to know of a host, in one round trip."""

import errno
import json
import os
import platform
import re
import socket
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: homeiq_executor_facts
short_description: Describe a host for the homeiq_executor role
description: Changes nothing.
options:
  address: {description: The address to listen on., type: str, required: true}
  port: {description: The port to listen on., type: int, required: true}
  releases: {description: The folder of releases., type: path, required: true}
  data: {description: The folders that an uninstall keeps., type: list, required: true}
  settings: {description: The service's environment file., type: path, required: true}
  house: {description: The file that names the house's clone., type: path, required: true}
  packages: {description: The packages needed., type: list, elements: str, required: true}
  unit: {description: The unit that may hold the port., type: str, required: true}
"""

_MOUNT_FLAGS = (("ro", os.ST_RDONLY), ("nodev", os.ST_NODEV), ("noexec", os.ST_NOEXEC))


def system() -> dict[str, object]:
    release = platform.freedesktop_os_release()
    return {
        "system": f"{release['ID']} {release.get('VERSION_ID', 'unreleased')}",
        "machine": platform.machine(),
        "python": Path("/usr/bin/python3").resolve().name.removeprefix("python"),
        "systemd": Path("/run/systemd/system").is_dir(),
        "kvm": Path("/dev/kvm").exists(),
        "cgroup_v2": Path("/sys/fs/cgroup/cgroup.controllers").exists(),
        "memory_mb": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
    }


def processor_and_packages(module: AnsibleModule) -> dict[str, object]:
    words = set(Path("/proc/cpuinfo").read_text().split())
    microcode = "intel-microcode" if "GenuineIntel" in words else "amd64-microcode"
    wanted = module.params["packages"]
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status} ${Package}\n", microcode, *wanted]
    listing = module.run_command(query)[1] if module.get_bin_path(query[0]) else ""
    installed = re.findall(r"^installed (\S+)", listing, re.MULTILINE)
    return {
        "virtualisation": bool(words & {"vmx", "svm"}),
        "missing_packages": [name for name in wanted if name not in installed],
        # A VM cannot load microcode.
        "missing_microcode": "" if "hypervisor" in words or microcode in installed else microcode,
    }


def disk(releases: Path) -> dict[str, object]:
    status = os.statvfs(next(path for path in (releases, *releases.parents) if path.exists()))
    return {
        "releases": sorted(path.name for path in releases.glob("*")),
        "free_mb": status.f_bavail * status.f_frsize // 2**20,
        "mount_flags": [name for name, flag in _MOUNT_FLAGS if status.f_flag & flag],
    }


def port(module: AnsibleModule) -> dict[str, object]:
    address, number = module.params["address"], module.params["port"]
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((address, number))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return {"address_error": "", "port_holders": _other_listeners(module, number)}
        return {"address_error": error.strerror, "port_holders": []}
    return {"address_error": "", "port_holders": []}


def _other_listeners(module: AnsibleModule, number: int) -> list[str]:
    listing = module.run_command(["ss", "-Hltnp", "--cgroup", f"sport = :{number}"])[1]
    others = [line for line in listing.splitlines() if f"/{module.params['unit']}" not in line]
    holders = (re.search(r'"([^"]*)",pid=(\d+)', line) for line in others)
    return sorted({f"{found[1]} (pid {found[2]})" if found else "a process" for found in holders})


def lan_address(module: AnsibleModule) -> str:
    """The IPv4 address towards the router, and so no container bridge's; or else the name."""

    def listed(*what: str) -> list[dict[str, Any]]:
        ip = module.get_bin_path("ip")
        listing = module.run_command([ip, "-4", "-json", *what])[1] if ip else ""
        return list(json.loads(listing or "[]"))

    addresses = (
        str(address["local"])
        for route in listed("route", "show", "default")
        for link in listed("address", "show", "dev", route.get("dev", "lo"))
        for address in link["addr_info"]
        if address["scope"] == "global"
    )
    return next(addresses, socket.gethostname())


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "address": {"type": "str", "required": True},
            "port": {"type": "int", "required": True},
            "releases": {"type": "path", "required": True},
            "data": {"type": "list", "elements": "path", "required": True},
            "settings": {"type": "path", "required": True},
            "house": {"type": "path", "required": True},
            "packages": {"type": "list", "elements": "str", "required": True},
            "unit": {"type": "str", "required": True},
        },
        supports_check_mode=True,
    )
    settings, house = Path(module.params["settings"]), Path(module.params["house"])
    module.exit_json(
        changed=False,
        data=[folder for folder in module.params["data"] if Path(folder).is_dir()],
        # Test the settings and not the folder, which remains after an upgrade was rolled back.
        had_store=settings.is_file() and b"\nSTATE_DIR=" in b"\n" + settings.read_bytes(),
        house_from=house.read_text().strip() if house.is_file() else "",
        lan_address=lan_address(module),
        **system(),
        **processor_and_packages(module),
        **disk(Path(module.params["releases"])),
        **port(module),
    )


if __name__ == "__main__":
    main()
