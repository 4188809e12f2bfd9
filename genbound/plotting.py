"""Draws a Plot as SVG or PNG. Every picture that the project serves comes from here."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.notation import Floats
from genbound.results import Plot, Series

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

PlotFormat = Literal["svg", "png"]
MEDIA_TYPES: dict[PlotFormat, str] = {"svg": "image/svg+xml", "png": "image/png"}

# Okabe and Ito's colours, which stay apart for colour-blind readers, without the pale yellow.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"]
_MARKERS = "os^DvPX"
_MAX_MARKED_POINTS = 30
_MAX_LEGEND_ENTRIES = 36
_MAX_ROWS = 60
# matplotlib's tick arithmetic overflows near the ends of the floating-point range.
_LARGEST = 1e150
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#888888",
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlepad": 10,
    "axes.titlesize": 12,
    "axes.titleweight": "bold",
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.12,
    "font.size": 10,
    "grid.color": "#e6e6e6",
    "legend.fontsize": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "genbound",
    "text.parse_math": False,
    "xtick.color": "#555555",
    "ytick.color": "#555555",
}
# matplotlib's settings and font caches belong to the whole process.
_DRAWING = threading.Lock()


def render(plot: Plot, format: PlotFormat) -> bytes:
    """The same plot always gives the same bytes."""
    from matplotlib import style
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with _DRAWING, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        metadata = {"Date": None, "Creator": None} if format == "svg" else {"Software": None}
        figure = Figure(figsize=(7.2, 4.4), layout="constrained")
        axes = figure.subplots()
        if plot.rows is None:
            _draw_curves(axes, plot)
        else:
            _draw_intervals(figure, axes, plot, plot.rows[:_MAX_ROWS])
        _legend(figure, axes, plot.series)
        figure.savefig(picture, format=format, dpi=150, metadata=metadata)
    return picture.getvalue()


def _draw_curves(axes: "Axes", plot: Plot) -> None:
    log_x, log_y = _usable_scales(plot)
    hidden = sum(_draw(axes, each, i, log_x, log_y) for i, each in enumerate(plot.series))
    _scale(axes, log_x, log_y)
    axes.set_title(_wrapped(plot.title, 62, lines=3))
    axes.set_ylabel(_wrapped(plot.y_label, 46, lines=2))
    points = "point" if hidden == 1 else "points"
    note = f"\n({hidden} {points} outside this scale not shown)" if hidden else ""
    axes.set_xlabel(_wrapped(plot.x_label, 85, lines=2) + note)
    if not any(np.isfinite(line.get_xydata()).all(axis=1).any() for line in axes.lines):
        axes.text(0.5, 0.5, "No values to show", ha="center", transform=axes.transAxes)


def _draw_intervals(figure: "Figure", axes: "Axes", plot: Plot, rows: list[str]) -> None:
    """A named row for each x, with every series' point and interval on it."""
    lanes = max(1, sum(not each.dashed for each in plot.series))
    figure.set_figheight(1.3 + max(len(rows), 2) * (0.16 + 0.12 * min(lanes, 4)))
    lane = 0
    for series in plot.series:
        x, y, low, high = (
            _numbers(values or [], len(series.x))
            for values in (series.x, series.y, series.low, series.high)
        )
        y, low, high = (np.where(_showable(each, False), each, np.nan) for each in (y, low, high))
        if series.dashed:
            axes.plot(y, x, "|", color="black", markersize=15, markeredgewidth=2)
            continue
        colour, places = _COLOURS[lane % len(_COLOURS)], x + 0.7 * ((lane + 0.5) / lanes - 0.5)
        axes.plot(y, places, _MARKERS[lane % len(_MARKERS)], color=colour, markersize=5)
        for end in (low, high):
            axes.hlines(places, y, end, color=colour, linewidth=2, alpha=0.6)
        lane += 1
    axes.set_yticks(range(len(rows)), [_wrapped(name, 36, lines=1) for name in rows])
    axes.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    axes.grid(False, axis="y")
    axes.xaxis.set_major_formatter(_tick_labels(axes.xaxis, False))
    figure.suptitle(_wrapped(plot.title, 62, lines=3), x=0.02, ha="left", weight="bold")
    axes.set_xlabel(_wrapped(plot.y_label, 60, lines=2))
    axes.set_ylabel(_wrapped(plot.x_label, 20, lines=1))


def _usable_scales(plot: Plot) -> tuple[bool, bool]:
    """Whether each axis is logarithmic: as asked, unless that would leave nothing to see."""
    points = [(_numbers(s.x, len(s.x)), _numbers(s.y, len(s.x))) for s in plot.series]
    for log_x, log_y in [(plot.log_x, plot.log_y), (plot.log_x, False), (False, plot.log_y)]:
        if any((_showable(x, log_x) & _showable(y, log_y)).any() for x, y in points):
            return log_x, log_y
    return False, False


def _draw(axes: "Axes", series: Series, index: int, log_x: bool, log_y: bool) -> int:
    """Draw one series, and count its points that the axes cannot show."""
    x, y = (_numbers(values, len(series.x)) for values in (series.x, series.y))
    shown = _showable(x, log_x) & _showable(y, log_y)
    hidden = int((~shown & ~np.isnan(y)).sum())
    if series.marked:
        axes.plot(x[shown], y[shown], "o", color="black", markeredgecolor="white", markersize=9)
        return hidden
    colour = _COLOURS[index % len(_COLOURS)]
    # A point between two gaps has no line through it, and needs a marker to be seen.
    alone = shown & ~np.r_[False, shown][:-1] & ~np.r_[shown, False][1:]
    round_of_colours = index // len(_COLOURS)
    sparse = len(x) <= _MAX_MARKED_POINTS and not series.dashed
    spaced = (np.arange(len(x)) % max(1, len(x) // 10) == 0) & (round_of_colours > 0)
    marked = shown & (alone | sparse | spaced)
    axes.plot(
        np.where(shown, x, np.nan),
        np.where(shown, y, np.nan),
        color=colour,
        linestyle="--" if series.dashed else "-",
        linewidth=1.4 if series.dashed else 1.8,
        marker=_MARKERS[round_of_colours % len(_MARKERS)] if marked.any() else "",
        markerfacecolor="white" if round_of_colours % 2 else colour,
        markersize=4.5,
        markevery=marked.tolist() or None,
    )
    if series.low is not None and series.high is not None:
        low, high = _numbers(series.low, len(x)), _numbers(series.high, len(x))
        kept = _showable(x, log_x) & _showable(high, log_y) & _showable(low, False)
        x, low, high = (np.where(kept, values, np.nan) for values in (x, low, high))
        axes.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0)
        if (bars := alone & kept).any():
            axes.vlines(x[bars], low[bars], high[bars], color=colour, alpha=0.5)
    return hidden


def _numbers(values: list[Any], length: int) -> Floats:
    """Exactly `length` floats, with NaN for what is missing."""
    return np.array((values + [None] * length)[:length], dtype=np.float64)


def _showable(values: Floats, log: bool) -> NDArray[np.bool]:
    return (values >= (1 / _LARGEST if log else -_LARGEST)) & (values <= _LARGEST)


def _scale(axes: "Axes", log_x: bool, log_y: bool) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    if log_x:
        axes.set_xscale("log")
    if log_y:
        axes.set_yscale("log")
    x = np.concatenate([[], *(line.get_xdata() for line in axes.lines)])
    if not log_x:
        whole = bool(np.nansum(x % 1) == 0)
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=whole, steps=[1, 2, 5, 10]))
    for axis, log in [(axes.xaxis, log_x), (axes.yaxis, log_y)]:
        if log and (decades := np.ptp(np.log10(axis.get_view_interval()))) < 2.5:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if decades > 1 else MaxNLocator(6))
        # The default labels are mathtext, which is switched off, or put a factor in the corner.
        axis.set_major_formatter(_tick_labels(axis, log))
        axis.set_minor_formatter(NullFormatter())


def _tick_labels(axis: "Axis", log: bool) -> Callable[[float, float], str]:
    """One notation for a whole axis: plain numbers if they are all short, or else exponents."""
    low, high = axis.get_view_interval()
    # Rounding can leave the tick at 0 slightly off it.
    noise = 0 if log else 1e-9 * (high - low)
    sizes = [abs(tick) for tick in axis.get_majorticklocs() if low <= tick <= high]
    plain = all(size <= noise or 0.99e-4 < size < 1e7 for size in sizes)

    def label(value: float, _position: float) -> str:
        value = 0 if abs(value) <= noise else value
        if plain or value in (0, 1):
            text = f"{value:,.10g}"
        else:
            text = np.format_float_scientific(value, 9, trim="-", exp_digits=1)
        return text.replace(".e", "e").replace("+", "").replace("-", "−")

    return label


def _legend(figure: "Figure", axes: "Axes", series: list[Series]) -> None:
    """Below the axes, where it covers no curve. The figure grows to make room."""
    from matplotlib.lines import Line2D

    entries = [
        (line, _wrapped(each.label, 85, lines=1))
        for line, each in zip(axes.lines, series, strict=True)
        if each.label
    ]
    if (more := len(entries) - _MAX_LEGEND_ENTRIES) > 0:
        entries[_MAX_LEGEND_ENTRIES - 1 :] = [(Line2D([], [], ls=""), f"and {more + 1} more")]
    if entries:
        lines, labels = zip(*entries, strict=True)
        columns = min(len(labels), 5, max(1, 96 // (max(map(len, labels)) + 9)))
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(labels) // columns))
        figure.legend(lines, labels, loc="outside lower center", ncols=columns)


def _wrapped(text: str, width: int, lines: int) -> str:
    """Text of bounded size, without the control characters that XML forbids."""
    printable = "".join(c if c.isprintable() else " " for c in text[: 2 * width * lines])
    wrapped = textwrap.wrap(printable, width)
    return "\n".join(wrapped[:lines]) + ("…" if len(wrapped) > lines else "")
