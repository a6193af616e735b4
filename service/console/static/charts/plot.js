// What every chart with two axes shares: scales, a grid, fitting the window, and reading off a point.

import { fill, h, svg } from "../dom.js";
import { tick } from "../format.js";

const [TOP, RIGHT, BOTTOM] = [10, 16, 42];
const LETTER_WIDTH = 7;

/** The least and the greatest. Spreading a long history into Math.min would overflow the stack. */
export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) return [0, 1];
  const room = high - low > Math.abs(high) * 1e-6 ? 0 : Math.abs(low) / 20 || 1;
  return [low - room, high + room];
}

export const padded = ([low, high]) => [low - (high - low) / 25, high + (high - low) / 25];

/** About `wanted` multiples of 1, 2 or 5 times a power of ten. */
function ticks({ range: [low, high], whole }, wanted) {
  const rough = Math.max((high - low) / wanted, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.75);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step);
}

const scale =
  ([low, high], from, to) =>
  (value) =>
    from + ((value - low) / (high - low)) * (to - from);

export const line = (points, x, y) =>
  points.map(([a, b], at) => `${at ? "L" : "M"}${x(a).toFixed(1)} ${y(b).toFixed(1)}`).join("");

export const legend = (names) =>
  h(
    "ul.legend",
    names.map((name, at) => h(`li.series-${at}`, name)),
  );

/**
 * An element whose `show` takes { label, x, y, marks, stops, byX }. An axis is { title, range, whole }; `marks(x, y)`
 * draws with the two scales; `stops` are the { x, y, text } that the pointer and the arrow keys read off.
 */
export function plot(height) {
  const [canvas, tip] = [svg("svg", { height, role: "img" }), h("div.tip", { role: "status" })];
  const cursor = svg("circle.cursor", { r: 4.5 });
  const element = h(
    "div.plot",
    { tabindex: 0, role: "group", onpointermove, onkeydown, onpointerleave: hide, onblur: hide },
    canvas,
    tip,
  );
  let chart, x, y, current;

  function draw() {
    const width = element.clientWidth;
    if (!chart || !width) return;
    const levels = ticks(chart.y, height / 55);
    const left = 30 + LETTER_WIDTH * Math.max(...levels.map((level) => tick(level, chart.y.range).length));
    const [right, bottom] = [width - RIGHT, height - BOTTOM];
    [x, y] = [scale(chart.x.range, left, right), scale(chart.y.range, bottom, TOP)];
    fill(
      canvas,
      levels.map((level) => [
        svg("line.grid", { x1: left, x2: right, y1: y(level), y2: y(level) }),
        svg("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, tick(level, chart.y.range)),
      ]),
      ticks(chart.x, (right - left) / 90).map((mark) =>
        svg("text", { x: x(mark), y: bottom + 18, "text-anchor": "middle" }, tick(mark, chart.x.range)),
      ),
      svg("line.axis", { x1: left, x2: right, y1: bottom, y2: bottom }),
      svg("text.title", { x: (left + right) / 2, y: height - 4 }, chart.x.title),
      svg("text.title", { transform: `translate(11 ${(TOP + bottom) / 2}) rotate(-90)` }, chart.y.title),
      chart.marks(x, y),
    );
    if (current !== undefined) point(current);
  }

  function point(wanted) {
    current = Math.max(0, Math.min(wanted, chart.stops.length - 1));
    const stop = chart.stops[current];
    if (!stop) return hide();
    const [left, top] = [x(stop.x), y(stop.y)];
    cursor.setAttribute("transform", `translate(${left} ${top})`);
    canvas.append(cursor);
    fill(tip, stop.text);
    const beside = left > element.clientWidth / 2 ? left - tip.offsetWidth - 12 : left + 12;
    tip.style.translate = `${Math.max(beside, 0)}px ${Math.max(top - tip.offsetHeight - 8, 0)}px`;
  }

  function hide() {
    current = undefined;
    cursor.remove();
    fill(tip);
  }

  function onpointermove({ clientX, clientY }) {
    if (!x) return;
    const { left, top } = element.getBoundingClientRect();
    const distances = chart.stops.map((stop) =>
      Math.hypot(left + x(stop.x) - clientX, chart.byX ? 0 : top + y(stop.y) - clientY),
    );
    point(distances.indexOf(Math.min(...distances)));
  }

  function onkeydown(event) {
    const wanted = { ArrowLeft: (current ?? 1) - 1, ArrowRight: (current ?? -1) + 1, Home: 0, End: Infinity }[
      event.key
    ];
    if (event.key === "Escape") hide();
    if (wanted === undefined || event.altKey) return;
    event.preventDefault();
    point(wanted);
  }

  new ResizeObserver(draw).observe(element);
  element.show = (shown) => {
    chart = shown;
    canvas.ariaLabel = chart.label;
    element.ariaLabel = "Chart. The arrow keys read off its points.";
    draw();
    return element;
  };
  return element;
}
