"""How figures look. A method's colour and marker follow from its name alone, so they are the same in every figure."""

import contextlib
import itertools
import warnings
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib.style
from matplotlib import colors

from dopamine_cs.base.errors import UserError

Styles = Mapping[str, dict[str, Any]]  # By group, in the order in which they are shown.

_SETTINGS = {
    "text.parse_math": False,  # A $ in a label is the user's text.
    "axes.titley": 1.0,  # Spares a search for a free place, which is slow.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.92",
    "pdf.fonttype": 42,  # Many journals refuse the default, Type 3.
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _RED, _GREEN, _PINK, _ORANGE, _SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
_SHIPPED = {
    "uncorrected": ("#000000", "-", "o"),
    "prioritized": ("#777777", "--", "s"),
    "log_dcop": (_BLUE, "-", "D"),
    "poisson": (_RED, "-", "^"),
    "oracle": (_GREEN, "-.", "*"),
    "auxiliary": (_SKY, "--", "v"),
    "tempered": (_ORANGE, "-", "P"),
    "dcop": (_PINK, "-", "X"),
    "linear_bins": (_GREEN, "--", "<"),
    "exponential_bins": (_ORANGE, "--", ">"),
    "quantile": (_RED, "--", "p"),
    "cop_td": (_PINK, ":", "h"),
    "dual_dice": (_SKY, ":", "d"),
    "gen_dice": (_GREEN, ":", "x"),
    "best_dice": (_ORANGE, ":", "+"),
}
# For all other names. They are from Paul Tol's muted scheme, made for the same readers.
_COLOURS = ("#332288", "#882255", "#999933", "#44aa99", "#aa4499", "#cc6677", "#117733")
_PUBLISHED = ("DQN", "C51", "RAINBOW", "IQN", "QUANTILE (JAX)", "DQN (ADAM + MSE IN JAX)")
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "os^vDP<>X*p"


@contextlib.contextmanager
def house_style(points: float = 9) -> Iterator[None]:
    """Make and save figures inside this."""
    sizes = {"font.size": points, "axes.titlesize": points + 1}
    with matplotlib.style.context(["default", _SETTINGS, sizes]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def styles_for(methods: Mapping[str, str], colours: Mapping[str, str] | None = None) -> Styles:
    """`methods` and the user's `colours` are by group. One whose look is taken keeps its marker, in a spare colour."""
    wanted = {_look_of(method)[0] for method in methods.values()}
    free = [colour for colour in (_BLUE, _RED, _GREEN, _PINK, _ORANGE, _SKY, *_COLOURS) if colour not in wanted]
    spare, styles, taken = itertools.cycle(itertools.product(_DASHES, free or _COLOURS)), {}, set()
    for label, method in methods.items():
        colour, dashes, marker = _look_of(method)
        look = method if method in _SHIPPED else colour  # Shipped methods that share a colour differ in dashes.
        if look in taken:
            dashes, colour = next(spare)
        taken.add(look)
        if not colors.is_color_like(colour := (colours or {}).get(label, colour)):
            raise UserError(f"--color: {colour!r} is not a colour, such as navy or #0072b2.")
        styles[label] = {"color": colour, "linestyle": dashes, "marker": marker}
    return styles


def _look_of(method: str) -> tuple[str, str, str]:
    number = zlib.crc32(method.encode(errors="replace"))
    agent = method.upper().removeprefix("DOPAMINE ").removesuffix(" (PUBLISHED)")
    number = _PUBLISHED.index(agent) if agent in _PUBLISHED else number
    by_chance = _COLOURS[number % len(_COLOURS)], _DASHES[number % 3], _MARKERS[number % len(_MARKERS)]
    return _SHIPPED.get(method, by_chance)
