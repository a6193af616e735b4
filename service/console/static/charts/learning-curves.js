// A chart for each metric, of its score after each round.

import { fill, h, svg } from "../dom.js";
import { count, number, partName } from "../format.js";
import { card } from "../parts/layout.js";
import { extent, legend, line, padded, plot } from "./plot.js";

const MOST_STRETCHES = 300;

export function learningCurves() {
  const element = h("div.columns");
  let [plots, drawnFor] = [[], ""];
  element.show = (history, bestRound) => {
    const parts = ["validation", "train"].filter((part) =>
      Object.values(history[part] ?? {}).some((scores) => scores.length > 1),
    );
    const metrics = Object.keys(history[parts[0]] ?? {});
    if (drawnFor !== (drawnFor = JSON.stringify([parts, metrics]))) {
      plots = metrics.map(() => plot(280));
      fill(
        element,
        metrics.map((metric, at) =>
          card(`Learning curve: ${metric}`, { tools: legend(parts.map(partName)) }, plots[at]),
        ),
      );
    }
    metrics.forEach((metric, at) =>
      plots[at].show(
        chart(
          metric,
          parts,
          parts.map((part) => history[part][metric] ?? []),
          bestRound,
        ),
      ),
    );
  };
  return element;
}

function chart(metric, parts, series, bestRound) {
  const [rounds, points] = [series[0].length, series.map(thinned)];
  const readings = (round) => parts.map((part, at) => `${partName(part)} ${number(series[at][round - 1])}`);
  const atBest = bestRound < rounds ? series[0][bestRound - 1] : null;
  return {
    label: `${metric} over ${count(rounds, "round")}, ending at ${readings(rounds).join(", ")}`,
    x: { title: "Round", range: [1, rounds], whole: true },
    y: { title: metric, range: padded(extent(points.flat().map(([, score]) => score))) },
    marks: (x, y) => [
      points.map((each, at) => svg(`path.curve.series-${at}.${parts[at]}`, { d: line(each, x, y) })).reverse(),
      atBest != null &&
        svg("circle.best", { cx: x(bestRound), cy: y(atBest), r: 4 }, svg("title", "The last round that was kept")),
    ],
    stops: points[0].map(([round, score]) => ({
      x: round,
      y: score,
      text: [`Round ${number(round)}`, ...readings(round)].join("\n"),
    })),
    byX: true,
  };
}

/** As [round, score]: both ends, and the lowest and the highest of each stretch, so that no spike is lost. */
function thinned(scores) {
  const kept = new Set([0, scores.length - 1]);
  const stride = Math.ceil(scores.length / MOST_STRETCHES);
  for (let start = 0; start < scores.length; start += stride) {
    const stretch = scores.slice(start, start + stride);
    const known = stretch.filter((score) => score !== null);
    for (const pick of known.length ? [Math.min, Math.max] : []) kept.add(start + stretch.indexOf(pick(...known)));
  }
  return [...kept]
    .filter((at) => scores[at] != null)
    .sort((one, other) => one - other)
    .map((at) => [at + 1, scores[at]]);
}
