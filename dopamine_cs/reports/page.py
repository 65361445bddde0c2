"""An HTML page that needs no other file, and its figures and tables as files. All text is escaped here."""

import base64
import html
import io
import pathlib
import string
import urllib.parse
from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from dopamine_cs.base import files
from dopamine_cs.reports import exports

_DOTS_PER_INCH, _CSS_PIXELS_PER_INCH = 130, 100
_KINDS = ("png", "pdf", "csv", "tex")
_OPEN_ROWS = 30  # Longer tables start folded.


def folder_of(page: pathlib.Path) -> pathlib.Path:
    return page.with_name(f"{page.stem}_files")


class Page:
    def __init__(self, path: pathlib.Path, zoom: float = 1.0):
        self._path, self._zoom = path, zoom
        self.folder = folder_of(path)
        self._parts: list[str] = []
        self._attachments: dict[str, bytes] = {}

    def heading(self, text: str) -> None:
        self._parts.append(_element("h2", text))

    def paragraph(self, text: str) -> None:
        self._parts.append(_element("p", text))

    def notes(self, notes: Sequence[str]) -> None:
        if notes:
            self._parts.append(f'<ul class="notes">{"".join(_element("li", note) for note in notes)}</ul>')

    def figure(self, name: str, figure: Figure, description: str) -> None:
        for kind, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, dpi=_DOTS_PER_INCH * self._zoom**2, metadata=metadata)
            self._attachments[f"{name}.{kind}"] = buffer.getvalue()
        data = base64.b64encode(self._attachments[f"{name}.png"]).decode()
        width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH * self._zoom)
        self._parts.append(f'<img alt="{html.escape(description)}" width="{width}" src="data:image/png;base64,{data}">')
        self._link(f"{name}.png", f"{name}.pdf")

    def table(self, shown: pd.DataFrame) -> None:
        head = "".join(_element("th", name) for name in shown.columns)
        body = "\n".join(
            f"<tr>{''.join(_element('td', '' if pd.isna(cell) else cell) for cell in row)}</tr>"
            for row in shown.itertuples(index=False)
        )
        markup = f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
        if len(shown) > _OPEN_ROWS:
            markup = f"<details><summary>{len(shown):,} rows</summary>{markup}</details>"
        self._parts.append(markup)

    def csv(self, name: str, table: pd.DataFrame) -> None:
        self.attach(f"{name}.csv", exports.csv_text(table))

    def latex(self, name: str, table: pd.DataFrame, text_columns: int) -> None:
        self.attach(f"{name}.tex", exports.latex_text(table, text_columns))

    def attach(self, name: str, text: str) -> None:
        self._attachments[name] = text.encode(errors="backslashreplace")
        self._link(name)

    def write(self, optional_names: Sequence[str]) -> None:
        """Also removes an earlier page's files that match `optional_names`, which would pass for this page's."""
        for name, content in self._attachments.items():
            with files.atomic(self.folder / name) as file:
                file.write(content)
        for path in [path for name in optional_names for kind in _KINDS for path in self.folder.glob(f"{name}.{kind}")]:
            if path.name not in self._attachments:
                path.unlink()
        template = string.Template(pathlib.Path(__file__).with_name("page.html").read_text("utf-8"))
        files.write_text(self._path, template.substitute(body="\n".join(self._parts)))

    def _link(self, *names: str) -> None:
        folder = urllib.parse.quote(self.folder.name, errors="surrogateescape")
        self._parts += [f'<a class="file" href="{folder}/{name}">{name}</a>' for name in names]


def _element(tag: str, text: object) -> str:
    return f"<{tag}>{html.escape(str(text))}</{tag}>"
