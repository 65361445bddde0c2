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

_DOTS_PER_INCH, _CSS_PIXELS_PER_INCH = 130, 100
_OPEN_ROWS = 30  # Longer tables start folded.
_FORMULA_STARTS = ("=", "+", "-", "@")


def folder_of(page: pathlib.Path) -> pathlib.Path:
    return page.with_name(f"{page.stem}_files")


class Page:
    def __init__(self, path: pathlib.Path):
        self._path = path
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
            figure.savefig(buffer, format=kind, dpi=_DOTS_PER_INCH, metadata=metadata)
            self._attachments[f"{name}.{kind}"] = buffer.getvalue()
        data = base64.b64encode(self._attachments[f"{name}.png"]).decode()
        width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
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
        text_columns = table.select_dtypes(exclude=["number", "bool"]).columns
        inert = table.assign(**{column: table[column].map(_not_a_formula) for column in text_columns})
        # With both characters as the line's end, a cell that holds either is quoted.
        text = inert.rename(columns=_not_a_formula).to_csv(index=False, lineterminator="\r\n")
        self._attachments[f"{name}.csv"] = text.encode()
        self._link(f"{name}.csv")

    def write(self, optional_names: Sequence[str]) -> None:
        """Also removes what an earlier page left under `optional_names`, which would pass for this page's."""
        for name, content in self._attachments.items():
            with files.atomic(self.folder / name) as file:
                file.write(content)
        for name in {f"{name}.{kind}" for name in optional_names for kind in ("png", "pdf", "csv")}:
            if name not in self._attachments:
                (self.folder / name).unlink(missing_ok=True)
        template = string.Template(pathlib.Path(__file__).with_name("page.html").read_text("utf-8"))
        files.write_text(self._path, template.substitute(body="\n".join(self._parts)))

    def _link(self, *names: str) -> None:
        folder = urllib.parse.quote(self.folder.name, errors="surrogateescape")
        self._parts += [f'<a class="file" href="{folder}/{name}">{name}</a>' for name in names]


def _element(tag: str, text: object) -> str:
    return f"<{tag}>{html.escape(str(text))}</{tag}>"


def _not_a_formula(cell: object) -> object:
    """Spreadsheets take a leading apostrophe to mean text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
