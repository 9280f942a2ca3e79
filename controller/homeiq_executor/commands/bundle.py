"""homeiq-executor bundle"""

from pathlib import Path
from typing import Annotated

import typer

from homeiq_executor.commands import build
from homeiq_executor.settings import load_settings


def bundle(
    python: Annotated[
        str, typer.Option(help="The host's: 3.13 on Debian 13, 3.12 or 3.14 on Ubuntu.")
    ] = "3.13",
    output: Annotated[
        Path | None, typer.Option(help="The folder for it; by default, the clone's dist/.")
    ] = None,
    refresh: build.Refresh = False,
    test_firecracker: build.TestFirecracker = False,
    firecracker_archive: build.FirecrackerArchive = None,
) -> None:
    """Pack this clone, its dependencies and the guest images for a host, and print the path."""
    from homeiq_executor.build.bundle import CHECKOUT, build_bundle, check_request
    from homeiq_executor.build.images import build_images

    check_request(python)
    with build.cache_with_progress() as cache:
        images = build_images(
            cache,
            load_settings(),
            refresh=refresh,
            test_firecracker=test_firecracker,
            firecracker_archive=firecracker_archive,
        )
        archive = build_bundle(cache, images, python, (output or CHECKOUT / "dist").absolute())
    print(archive)
