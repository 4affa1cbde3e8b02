import { brief, clock, count, duration, size } from "./format.js";

const HEIGHT = 132;
const SHORTEST_SPAN = 60;

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

// `least` keeps a quiet chart flat instead of magnifying its noise.
function chart(id, { field, headline, tick, least, steps }) {
  const figure = document.getElementById(id);
  const axis = {
    stroke: () => color("--quiet"),
    font: "11px Inter, system-ui, sans-serif",
    ticks: { show: false },
  };
  const showValue = ({ data: [times, values], cursor: { idx } }) => {
    const value = values[idx ?? values.length - 1] ?? null;
    const when = times[idx] ? ` at ${clock(times[idx])}` : "";
    const text = value === null ? "unknown" : headline(value);
    figure.querySelector("output").textContent = text + when;
  };
  const plot = new uPlot({
    width: figure.clientWidth,
    height: HEIGHT,
    padding: [10, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setData: [showValue], setCursor: [showValue] },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - SHORTEST_SPAN), last] },
      y: { range: (_, __, most) => [0, Math.max(least, most * 1.1)] },
    },
    axes: [
      { ...axis, size: 28, space: 90, grid: { show: false }, values: (_, at) => at.map(clock) },
      {
        ...axis,
        size: 66,
        space: 26,
        incrs: steps,
        grid: { stroke: () => color("--line"), width: 1 },
        values: (_, at) => at.map(tick),
      },
    ],
    series: [
      {},
      {
        stroke: () => color("--busy"),
        fill: () => `${color("--busy")}1f`,
        width: 1.5,
        points: { show: false },
      },
    ],
  }, [[], []], figure);
  new ResizeObserver(() => plot.setSize({ width: figure.clientWidth, height: HEIGHT }))
    .observe(figure);
  return (points) => plot.setData([points.map((p) => p.time), points.map((p) => p[field])]);
}

const charts = [
  chart("lag-chart", { field: "lag_seconds", headline: duration, tick: duration, least: 0.2 }),
  chart("throughput-chart", {
    field: "pushed_per_second",
    headline: (rate) => `${count(rate)} rows/s`,
    tick: brief,
    least: 10,
  }),
  chart("wal-chart", {
    field: "retained_bytes",
    headline: size,
    tick: size,
    least: 2 ** 20,
    steps: Array.from({ length: 50 }, (_, power) => 2 ** power),
  }),
];

export const showHistory = (points) => charts.forEach((update) => update(points));
