"""homeiq-executor build, and homeiq-executor bundle"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from homeiq_executor.build.cache import Cache
from homeiq_executor.settings import load_settings

Refresh = Annotated[
    bool,
    typer.Option("--refresh", help="Fetch Debian's packages again, with their security updates."),
]
TestFirecracker = Annotated[
    bool, typer.Option("--test-firecracker", help="Use the old Firecracker that is for tests only.")
]
FirecrackerArchive = Annotated[
    Path | None, typer.Option(help="Upstream's release archive, if this machine cannot fetch it.")
]


def build(
    refresh: Refresh = False,
    test_firecracker: TestFirecracker = False,
    firecracker_archive: FirecrackerArchive = None,
) -> None:
    """Build the guest's kernel and disks, fetch Firecracker, and print the images' folder."""
    from homeiq_executor.build.images import build_images, make_current

    with cache_with_progress() as cache:
        images = build_images(
            cache,
            load_settings(),
            refresh=refresh,
            test_firecracker=test_firecracker,
            firecracker_archive=firecracker_archive,
        )
        make_current(cache, images)
    print(images)


def bundle(
    python: Annotated[
        str, typer.Option(help="The host's: 3.13 on Debian 13, 3.12 or 3.14 on Ubuntu.")
    ] = "3.13",
    output: Annotated[
        Path | None, typer.Option(help="The folder for it; by default, the clone's dist/.")
    ] = None,
    refresh: Refresh = False,
    test_firecracker: TestFirecracker = False,
    firecracker_archive: FirecrackerArchive = None,
) -> None:
    """Pack this clone, its dependencies and the guest images for a host, and print the path."""
    from homeiq_executor.build.bundle import CHECKOUT, build_bundle, check_request
    from homeiq_executor.build.images import build_images

    check_request(python)
    with cache_with_progress() as cache:
        images = build_images(
            cache,
            load_settings(),
            refresh=refresh,
            test_firecracker=test_firecracker,
            firecracker_archive=firecracker_archive,
        )
        archive = build_bundle(cache, images, python, (output or CHECKOUT / "dist").absolute())
    print(archive)


@contextlib.contextmanager
def cache_with_progress() -> Iterator[Cache]:
    """Yield the build cache, with its progress printed to standard error.

    Each step gets one line. Text after a tab in a message appears only in a terminal's live status.
    """
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True, highlight=False)
    shown: set[str] = set()
    with console.status("Checking the cache") as status:

        def progress(text: str) -> None:
            step, tab, detail = text.partition("\t")
            if not tab and step not in shown:
                shown.add(step)
                console.print(step, markup=False)
            status.update(Text(f"{step} {detail}", no_wrap=True))

        yield Cache(load_settings().cache_dir.absolute(), progress)
