"""There is no screen, so a figure that code shows or leaves open comes back as a PNG file."""

import functools
import gc
import importlib
import io
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from executor_protocol.templates import FOLDER


class Figures:
    """Collects a run's pictures. Creating it patches matplotlib and Pillow process-wide."""

    def __init__(self) -> None:
        self._pyplot: Any = importlib.import_module("matplotlib.pyplot")
        self._image: Any = importlib.import_module("PIL.Image").Image
        self._pictures: dict[object, tuple[str, bytes]] = {}  # Name and content, by `_identity`
        self._saved: set[object] = set()
        self.saved_as: set[str] = set()  # The real paths that the code saved pictures to
        self._last_shown: Any = None
        self._savefig = self._pyplot.Figure.savefig
        self._take_over()

    def forget(self) -> None:
        """Forget the figures of a warm-up."""
        self._saved.clear()

    def file_for(self, value: Any) -> str | None:
        """If a value is a figure, axes, a seaborn grid or an image, return its file's name."""
        if isinstance(value, self._image):
            return self._keep(_identity(value), lambda file: value.save(file, "PNG"))
        figure = self._figure_of(value)
        return figure and self._keep_figure(figure)

    def png(self, value: Any) -> bytes | None:
        """If `file_for` takes such a value, return its picture. An empty figure has no bytes."""
        file = io.BytesIO()
        if isinstance(value, self._image):
            value.save(file, "PNG")
        elif not (figure := self._figure_of(value)):
            return None
        elif not _is_empty(figure):
            self._draw(figure, file, format="png", bbox_inches="tight")
        return file.getvalue()

    def _figure_of(self, value: Any) -> Any:
        drawn = isinstance(value, self._pyplot.Axes | self._pyplot.Figure)
        if not drawn and not type(value).__module__.startswith("seaborn.axisgrid"):
            return None
        return value.figure.figure  # A subfigure's `figure` is the whole.

    def collect(self) -> Iterator[tuple[str, bytes | Exception]]:
        """Each picture's name and content, or the error that kept it from being drawn."""
        failures = []
        for figure in self._open_figures():
            try:
                if _identity(figure) not in self._pictures:
                    self._keep_figure(figure)
            except Exception as error:
                failures.append(error)
        free = self._free_names()
        for key, (name, content) in self._pictures.items():
            if key not in self._saved:  # The code may have taken the name since, for a file.
                yield (next(free) if Path(FOLDER, name).exists() else name), content
        yield from zip(free, failures, strict=False)

    def _take_over(self) -> None:
        pyplot = self._pyplot
        close, save_current, save_image = pyplot.close, pyplot.savefig, self._image.save

        def show(*_args: object, **_kwargs: object) -> None:
            """As with windows, what is drawn next goes on a new figure."""
            for figure in self._open_figures():
                self._keep_figure(figure)
                self._last_shown = figure
                close(figure)

        @functools.wraps(self._savefig)
        def save(figure: Any, fname: Any, **kwargs: Any) -> None:
            self._draw(figure, fname, **kwargs)
            self._saved.add(_identity(figure))
            self._note_path(fname)

        @functools.wraps(save_image)
        def save_and_note(image: Any, fp: Any, *args: Any, **kwargs: Any) -> None:
            save_image(image, fp, *args, **kwargs)
            self._note_path(fp)

        @functools.wraps(save_current)
        def save_current_or_shown(*args: Any, **kwargs: Any) -> None:
            """pyplot's `savefig` draws twice, and after `show` it would save a blank page."""
            shown = None if pyplot.get_fignums() else self._last_shown
            (shown or pyplot.gcf()).savefig(*args, **kwargs)

        @functools.wraps(close)
        def close_and_free(*args: Any, **kwargs: Any) -> None:
            close(*args, **kwargs)
            gc.collect()  # See `_draw`.

        def show_one(picture: object, *_args: object, **_kwargs: object) -> None:
            self.file_for(picture)

        pyplot.show, pyplot.savefig = show, save_current_or_shown
        pyplot.Figure.savefig, pyplot.Figure.show, self._image.show = save, show_one, show_one
        pyplot.close, self._image.save = close_and_free, save_and_note
        pyplot.switch_backend("Agg")
        pyplot.matplotlib.use = lambda *_args, **_kwargs: None  # No other backend could work.

    def _draw(self, figure: Any, target: object, **options: object) -> None:
        # A closed figure is a reference cycle that holds all its pixels. The garbage collector
        # counts objects and not bytes, so left to itself it would come too late.
        gc.collect()
        self._savefig(figure, target, **options)

    def _note_path(self, target: object) -> None:
        path = getattr(target, "name", None) if isinstance(target, io.IOBase) else target
        if isinstance(path, str | os.PathLike):
            self.saved_as.add(os.path.realpath(path))

    def _open_figures(self) -> list[Any]:
        return [self._pyplot.figure(number) for number in self._pyplot.get_fignums()]

    def _keep_figure(self, figure: Any) -> str | None:
        if _identity(figure) in self._saved or _is_empty(figure):
            return None
        draw = functools.partial(self._draw, figure, format="png", bbox_inches="tight")
        return self._keep(_identity(figure), draw)

    def _keep(self, key: object, draw: Callable[[io.BytesIO], object]) -> str:
        draw(file := io.BytesIO())
        name = self._pictures[key][0] if key in self._pictures else next(self._free_names())
        self._pictures[key] = name, file.getvalue()
        return name

    def _free_names(self) -> Iterator[str]:
        taken = {name for name, _ in self._pictures.values()}
        names = (f"figure-{number}.png" for number in itertools.count(1))
        return (name for name in names if name not in taken and not Path(FOLDER, name).exists())


def _identity(picture: Any) -> object:
    """A token that stands for a figure or an image without keeping it alive.

    It sits on the first axes, so that a figure that was cleared and drawn again counts as another.
    """
    holder = next(iter(getattr(picture, "axes", ())), picture)
    return vars(holder).setdefault("_executor_identity", object())


def _is_empty(figure: Any) -> bool:
    on_axes = (a.has_data() or a.texts or a.tables or a.artists for a in figure.axes)
    return not any([*on_axes, figure.texts, figure.images, figure.patches, figure.lines])
