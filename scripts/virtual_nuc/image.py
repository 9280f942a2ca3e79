"""The virtual NUC's disk: a bare Debian with sshd, and a local apt repository for offline use."""

import os
from pathlib import Path

from homeiq_executor.build import debian
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.build.programs import require, run
from homeiq_executor.errors import SetupError
from homeiq_executor.system import namespaces

_INSTALLED = """
    linux-image-cloud-amd64 systemd-sysv udev dbus openssh-server python3 tzdata iproute2 procps
    kmod ca-certificates python3-apt
"""
# Not installed, but there for the playbook to install.
_AVAILABLE = "logrotate sudo curl"

_CUSTOMISE = r"""
set -eu
root=$1 out=$2
mkdir -p "$root/srv/packages/partial" "$root/root/.ssh"
cp "$out/client_key.pub" "$root/root/.ssh/authorized_keys"
rm "$root"/etc/ssh/ssh_host_*
cp "$out/host_key" "$root/etc/ssh/ssh_host_ed25519_key"
echo 'HostKey /etc/ssh/ssh_host_ed25519_key' > "$root/etc/ssh/sshd_config.d/nuc.conf"
echo nuc > "$root/etc/hostname"
echo '127.0.0.1 localhost nuc' > "$root/etc/hosts"
echo '/dev/vda / ext4 defaults 0 0' > "$root/etc/fstab"
printf '[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\nLinkLocalAddressing=no\n' \
    > "$root/etc/systemd/network/nuc.network"
chroot "$root" systemctl enable systemd-networkd
chroot "$root" systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
    systemd-networkd-wait-online.service serial-getty@ttyS0.service getty@tty1.service
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --download-only \
    -o "Dir::Cache::Archives=$root/srv/packages" $3
(cd "$root/srv/packages" && rm -r partial lock && apt-ftparchive packages . > Packages)
rm -f "$root"/etc/apt/sources.list.d/* "$root/etc/resolv.conf"
echo 'deb [trusted=yes] file:/srv/packages ./' > "$root/etc/apt/sources.list"
"""
_FORMAT = """
set -eu
mkdir root
trap 'rm -rf root' EXIT
tar -xf root.tar -C root --exclude './dev/*'
cp -L root/vmlinuz root/initrd.img "$1"
mke2fs -q -t ext4 -d root "$1/disk.img" 6G
"""


def _as_root() -> list[str]:
    """Return the prefix that runs a command as root of a user namespace. Root needs none."""
    if os.geteuid() == 0:
        return []
    unshare = namespaces.program("unshare") or "unshare"
    command = [unshare, "--map-auto", "--map-root-user", "--mount"]
    try:
        run(*command, "true")
    except SetupError as error:
        raise SetupError(f"{error}{namespaces.remedy('unshare')}") from None
    return command


def build_image(cache: Cache) -> Path:
    """The folder with `disk.img`, `vmlinuz`, `initrd.img` and the two SSH keys."""

    def build(out: Path) -> None:
        require({"mmdebstrap": "mmdebstrap", "mke2fs": "e2fsprogs", "apt-ftparchive": "apt-utils"})
        cache.progress("Virtual NUC: installing Debian 13")
        for key in ("client_key", "host_key"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", out / key)
        as_root = _as_root()
        with cache.scratch() as scratch:
            (scratch / "customise").write_text(_CUSTOMISE)
            available = " ".join(_AVAILABLE.split())
            run(
                *as_root,
                "mmdebstrap",
                "--variant=apt",
                *debian.keyring_options(cache),
                "--components=main,non-free-firmware",
                '--aptopt=APT::Sandbox::User "root"',
                f"--include={','.join(_INSTALLED.split())}",
                f'--customize-hook=sh customise "$1" "{out}" "{available}"',
                *("trixie", "root.tar"),
                cwd=scratch,
            )
            run(*as_root, "sh", "-c", _FORMAT, "sh", out, cwd=scratch)

    return cache.get("nuc", fingerprint(_INSTALLED, _AVAILABLE, _CUSTOMISE, _FORMAT), build)
