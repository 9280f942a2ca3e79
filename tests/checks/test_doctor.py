import json
import subprocess

import pytest

from homeiq_executor.checks import doctor, kernel, verify
from homeiq_executor.settings import Settings
from tests.support.service import COMMAND, environment

CPU = "sys/devices/system/cpu"
UNIT = {
    "LoadState": "loaded",
    "ActiveState": "active",
    "UnitFileState": "enabled",
    "MainPID": "7",
    "ControlGroup": "/ours.slice/unit",
}


def statuses(findings):
    return {finding.name: finding.status for finding in findings}


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("images", "allowed", "expected"),
    [
        ({}, False, {"images": "ok", "images' age": "ok"}),
        ({"days_old": 100}, False, {"images": "ok", "images' age": "warn"}),
        ({"firecracker": "1.12.1"}, False, {"images": "fail"}),
        ({"firecracker": "1.12.1"}, True, {"images": "warn", "images' age": "ok"}),
    ],
)
def test_old_images_and_the_test_firecracker_are_named(make_images, images, allowed, expected):
    settings = Settings(images_dir=make_images(**images), allow_unsupported_firecracker=allowed)
    assert statuses(doctor.images(settings)) == expected


@pytest.mark.parametrize(
    ("file", "text", "name", "remedy"),
    [
        ("sys/kernel/mm/ksm/run", "1", "page merging", "ksm/run"),
        (f"{CPU}/smt/active", "1", "smt", "disable_smt"),
        (f"{CPU}/vulnerabilities/mds", "Vulnerable: no microcode", "cpu flaws", "intel-microcode"),
    ],
)
def test_each_side_channel_is_a_warning_with_a_remedy(tmp_path, file, text, name, remedy):
    lay_out(tmp_path, {f"{CPU}/vulnerabilities/l1tf": "Mitigation: flushes, SMT vulnerable"})
    root = lay_out(tmp_path, {file: text})
    (warning,) = [finding for finding in kernel.side_channels(root) if finding.status != "ok"]
    assert (warning.name, warning.status) == (name, "warn")
    assert remedy in warning.remedy


@pytest.mark.parametrize(
    ("linux", "options", "status"),
    [
        ("6.12.41+deb13-amd64", "rw,nsdelegate", "warn"),
        ("6.12.41+deb13-amd64", "rw,nsdelegate,favordynmods", "ok"),
        ("5.15.0-91-generic", "rw,nsdelegate", "ok"),
    ],
)
def test_a_cgroup_mount_without_favordynmods_is_a_warning(tmp_path, linux, options, status):
    mounts = f"proc /proc proc rw 0 0\ncgroup2 /sys/fs/cgroup cgroup2 {options} 0 0"
    root = lay_out(tmp_path, {"proc/mounts": mounts, "proc/sys/kernel/osrelease": linux})
    assert kernel.favordynmods(root).status == status


@pytest.mark.parametrize(
    ("firecracker", "linux", "cpu", "warns"),
    [
        ("1.12.1", "6.18.2-arch1", "GenuineIntel vmx ibt", True),
        ("1.12.1", "7.0.0-14-generic", "GenuineIntel vmx user_shstk", True),
        ("1.12.1", "6.8.0", "GenuineIntel vmx ibt", False),
        ("1.12.1", "6.18.2", "GenuineIntel vmx", False),
        ("1.12.1", "6.18.2", "AuthenticAMD svm user_shstk", False),
        ("1.16.1", "6.18.2", "GenuineIntel vmx ibt", False),
    ],
)
def test_a_host_where_the_test_firecracker_may_crash_is_named(
    tmp_path, make_images, firecracker, linux, cpu, warns
):
    root = lay_out(tmp_path, {"proc/cpuinfo": cpu, "proc/sys/kernel/osrelease": linux})
    settings = Settings(images_dir=make_images(firecracker), allow_unsupported_firecracker=True)
    assert (statuses(doctor.images(settings, root)).get("restore") == "warn") == warns


@pytest.mark.parametrize(("most", "status"), [("1MiB", "ok"), ("4TiB", "warn")])
def test_the_store_is_weighed_against_its_disk_and_is_not_made(tmp_path, most, status):
    settings = Settings(state_dir=tmp_path / "not/yet", state_max_bytes=most)
    assert (doctor.store(settings).status, list(tmp_path.iterdir())) == (status, [])


@pytest.mark.parametrize(("kilobytes", "status"), [(300_000, "warn"), (3_000_000, "ok")])
def test_memory_is_weighed_against_the_limits(tmp_path, kilobytes, status):
    root = lay_out(tmp_path, {"proc/meminfo": f"MemAvailable:  {kilobytes} kB"})
    assert doctor.memory(Settings(), root).status == status


def test_doctor_reports_every_fault_and_exits_with_1(tmp_path, make_images):
    images = make_images()
    (images / "vmlinux").write_text("damaged")
    faults = {
        "IMAGES_DIR": images,
        "EXECUTOR_API_TOKEN": "local-dev-token",
        "SERVICE_HOST": "0.0.0.0",
        "AUDIT_LOG": tmp_path / "missing/audit.jsonl",
        "TOOLS_FILE": tmp_path / "missing.yaml",
    }
    as_json, as_text = (
        subprocess.run(
            [*COMMAND, "doctor", *options],
            env=environment("firecracker", **faults),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        for options in (["--json"], [])
    )
    found = {entry["name"]: entry for entry in map(json.loads, as_json.stdout.splitlines())}
    assert (as_json.returncode, as_text.returncode) == (1, 1)
    assert {found[name]["status"] for name in ("images", "token", "audit log", "tools")} == {"fail"}
    assert found["guest"]["status"] == "skip"
    assert "'vmlinux' is missing or damaged. Run `homeiq-executor build`" in as_text.stdout


@pytest.mark.parametrize(
    ("uid", "capabilities", "ceiling", "failed"),
    [
        (999, 0, 2**30, []),
        (0, 0, 2**30, ["privileges"]),
        (999, 400, 2**30, ["privileges"]),
        (999, 0, "max", ["ceiling"]),
    ],
)
def test_a_root_or_unbounded_service_fails(tmp_path, uid, capabilities, ceiling, failed):
    files = {
        "proc/7/status": f"Uid:\t999\t{uid}\t999\t999\nCapPrm:\t{capabilities}",
        "sys/fs/cgroup/ours.slice/memory.max": ceiling,
        "sys/fs/cgroup/ours.slice/memory.current": 2**20,
    }
    found = statuses(verify.judge_unit(UNIT, lay_out(tmp_path, files)))
    assert found == dict.fromkeys(("unit", "privileges", "ceiling"), "ok") | dict.fromkeys(
        failed, "fail"
    )


def test_a_unit_that_would_not_survive_a_reboot_fails(tmp_path):
    assert statuses(verify.judge_unit(UNIT | {"UnitFileState": "disabled"}, tmp_path)) == {
        "unit": "fail"
    }
    assert statuses(verify.judge_unit({}, tmp_path)) == {"unit": "skip"}


def test_on_the_local_backend_doctor_runs_code_and_asks_for_no_kvm_or_image(command, tmp_path):
    status, output, _ = command("doctor", "--json", IMAGES_DIR=tmp_path / "none")
    found = {one["name"]: one["status"] for one in map(json.loads, output.splitlines())}
    assert (status, found["bubblewrap"], found["guest"]) == (0, "ok", "ok")
    assert not found.keys() & {"kvm", "cgroups", "images"}
