"""Tables as CSV and as LaTeX, in which the user's text stays text."""

import re
import unicodedata

import pandas as pd

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_LATEX = {
    **{special: f"\\{special}" for special in "&%$#_{}"},
    **{bracket: f"{{{bracket}}}" for bracket in "[]*"},  # After a row's end these would be its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
# pdfLaTeX has these only as mathematics.
_SYMBOLS = {
    **{
        unicodedata.lookup(f"GREEK {case} LETTER {name.replace('lambda', 'lamda')}"): f"\\{spelt(name)}"
        for case, names, spelt in (
            ("SMALL", _GREEK, str),
            ("CAPITAL", "gamma delta theta lambda xi pi sigma phi psi omega", str.capitalize),
        )
        for name in names.split()
    },
    **dict(
        zip(
            "\N{GREEK LUNATE EPSILON SYMBOL}≤≥≠≈∞",
            (rf"\{n}" for n in ("epsilon", "leq", "geq", "neq", "approx", "infty")),
            strict=True,
        )
    ),
    **{c: f"^{plain}" for c, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)},
    **{c: f"_{plain}" for c, plain in zip("₀₁₂₃₄₅₆₇₈₉", "0123456789", strict=True)},
    "\N{MINUS SIGN}": "-",
}


def csv_text(table: pd.DataFrame) -> str:
    text_columns = table.select_dtypes(exclude=["number", "bool"]).columns
    inert = table.assign(**{column: _without_formulas(table[column]) for column in text_columns})
    # With both characters as the line's end, a cell that holds either is quoted.
    return inert.rename(columns=_not_a_formula).to_csv(index=False, lineterminator="\r\n")


def from_csv(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def latex_text(table: pd.DataFrame, text_columns: int) -> str:
    """A `tabular` of cells that are already formatted. Those after the first `text_columns` are numbers."""
    head, *body = (
        " & ".join("" if pd.isna(cell) else _as_latex(str(cell)) for cell in row) + r" \\"
        for row in (table.columns, *table.itertuples(index=False))
    )
    begin = rf"\begin{{tabular}}{{{'l' * text_columns}{'r' * (len(table.columns) - text_columns)}}}"
    lines = [r"% Needs \usepackage{booktabs}.", begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _without_formulas(column: pd.Series) -> pd.Series:
    return pd.Series([_not_a_formula(cell) for cell in column], column.index, object)


def _not_a_formula(cell: object) -> object:
    """Spreadsheets take a leading apostrophe to mean text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _as_latex(text: str) -> str:
    def escaped(character: str) -> str:
        if symbol := _SYMBOLS.get(character):
            return f"${symbol}$"
        return _LATEX.get(character, character if character.isprintable() else " ")

    return re.sub("-(?=-)", "-{}", "".join(map(escaped, unicodedata.normalize("NFC", text))))
