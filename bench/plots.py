"""Draws each series as a PNG file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure as Canvas  # type: ignore[import]

from bench import series
from bench.figures import Outcome, Reading, by_series

_BLUE, _ORANGE, _GREY = "#0b62a4", "#d9730d", "#6b7280"
# A logarithmic axis has no zero.
_LEAST_LAG = 1.0


def _column(readings: Sequence[Reading], name: str) -> list[float]:
    return [reading.values[name] for reading in readings]


def _lags(readings: Sequence[Reading], name: str) -> list[float]:
    return [max(_LEAST_LAG, lag) for lag in _column(readings, name)]


def _duration(milliseconds: float, _position: object = None) -> str:
    return f"{milliseconds / 1e3:.3g} s" if milliseconds >= 999.5 else f"{milliseconds:.3g} ms"


def _label_logarithmic(axis: Any, label: Callable[[float, object], str]) -> None:
    axis.set_major_formatter(label)
    axis.set_minor_formatter("")


def _lag_by_setting(canvas: Any, readings: Sequence[Reading]) -> None:
    lag, active, merges = canvas.subplots(1, 3, sharey=True, width_ratios=[3, 1, 1])
    labels = [reading.label for reading in readings]
    medians = _lags(readings, series.MEDIAN)
    lag.plot(medians, labels, "o", color=_BLUE, label="median", zorder=3)
    lag.plot(_lags(readings, series.P95), labels, "|", color=_ORANGE, markersize=12,
             markeredgewidth=2, label="p95")
    lag.hlines(labels, _lags(readings, series.MINIMUM), _lags(readings, series.MAXIMUM),
               color=_GREY, label="minimum to maximum", zorder=1)
    for label, median in zip(labels, medians):
        lag.annotate(_duration(median), (median, label), xytext=(0, 8), textcoords="offset points",
                     ha="center", color=_BLUE)
    lag.set(xscale="log", title="Lag at 20 rows/s", ylim=(len(labels) - 0.5, -0.7))
    _label_logarithmic(lag.xaxis, _duration)
    lag.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=3, frameon=False)
    for axes, name in [(active, series.ACTIVE_PARTS), (merges, series.MERGES)]:
        values = _column(readings, name)
        axes.bar_label(axes.barh(labels, values, height=0.5, color=_GREY), fmt="%.1f", padding=3)
        axes.set(title=name, xticks=[], xlim=(0, 1.35 * max(1, *values)))


def _lag_by_rate(canvas: Any, readings: Sequence[Reading]) -> None:
    axes = canvas.subplots()
    rates = _column(readings, series.WRITTEN)
    for name, label, colour in [(series.MAXIMUM, "maximum", _GREY), (series.P95, "p95", _ORANGE),
                                (series.MEDIAN, "median", _BLUE)]:
        axes.plot(rates, _lags(readings, name), "o-", color=colour, label=label)
    axes.set(xscale="log", yscale="log", title="Lag against write rate",
             xlabel="Rows written a second",
             ylim=(min(10, *_lags(readings, series.MEDIAN)),
                   1.5 * max(1000, *_lags(readings, series.MAXIMUM))))
    _label_logarithmic(axes.xaxis, lambda rate, _: f"{rate:,.0f}")
    _label_logarithmic(axes.yaxis, _duration)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)


def _old_versions(canvas: Any, readings: Sequence[Reading]) -> None:
    axes = canvas.subplots()
    ages = [1e3 * float(reading.label.removesuffix(" s")) for reading in readings]
    for name, style, colour in [(series.RAW_LOADED, "s-", _GREY),
                                (series.RAW_STREAMED, ".--", _ORANGE),
                                (series.IN_CURRENT, "o-", _BLUE)]:
        axes.plot(ages, _column(readings, name), style, color=colour,
                  label=name.removesuffix(", %").replace("`", ""))
    axes.set(xscale="log", title="Updated rows whose old version can still be read", ylim=(-4, 104),
             xlabel="Time since the update's commit", xticks=ages)
    _label_logarithmic(axes.xaxis, _duration)
    axes.yaxis.set_major_formatter("{x:.0f}%")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3, frameon=False)


_PLOTS = {series.LAG_BY_SETTING: _lag_by_setting, series.LAG_BY_RATE: _lag_by_rate,
          series.OLD_VERSIONS: _old_versions}


def draw(outcomes: Sequence[Outcome], folder: Path) -> None:
    """Also removes the plot of a series that these outcomes lack."""
    measured = by_series(outcomes)
    for name, plot in _PLOTS.items():
        file = folder / f"{name}.png"
        file.unlink(missing_ok=True)
        if name in measured:
            canvas = Canvas(figsize=(9, 3.8), layout="constrained")
            plot(canvas, measured[name])
            for axes in canvas.axes:
                axes.spines[["top", "right"]].set_visible(False)
            canvas.savefig(file, dpi=100)
