// Predicted against actual, and how far apart they are.

import { svg } from "../dom.js";
import { count, number } from "../format.js";
import { card } from "../parts/layout.js";
import { extent, line, padded, plot } from "./plot.js";

export function scatter(sample, rows, isRanking) {
  const which = sample.length < rows ? `A sample of ${count(sample.length, "row")}.` : `${count(rows, "row")}.`;
  const rangeOf = (values) => padded(extent(values));
  const pairs = sample.toSorted(([one], [other]) => one - other);
  const [actual, predicted] = [0, 1].map((side) => pairs.map((pair) => pair[side]));
  if (isRanking) {
    const axes = [
      { title: "Relevance", range: rangeOf(actual), whole: actual.every(Number.isInteger) },
      { title: "Score", range: rangeOf(predicted) },
    ];
    return card("Score against relevance", { hint: `${which} Scores should rise to the right.` }, dots(pairs, ...axes));
  }
  const range = rangeOf(pairs.flat());
  const errors = pairs.map(([truth, guess]) => [guess, truth - guess]).sort(([one], [other]) => one - other);
  const across = { title: "Predicted", range: rangeOf(predicted) };
  const apart = { title: "Actual minus predicted", range: rangeOf([0, ...errors.map(([, error]) => error)]) };
  return [
    card(
      "Predicted against actual",
      { hint: `${which} On the line, the two agree.` },
      dots(
        pairs,
        { title: "Actual", range },
        { title: "Predicted", range },
        range.map((end) => [end, end]),
      ),
    ),
    card(
      "Errors",
      { hint: "Above the line, the model guessed too low." },
      dots(
        errors,
        across,
        apart,
        across.range.map((end) => [end, 0]),
      ),
    ),
  ];
}

function dots(points, across, up, guide) {
  return plot(320).show({
    label: `${up.title} against ${across.title.toLowerCase()}, for ${count(points.length, "row")}`,
    x: across,
    y: up,
    marks: (x, y) => [
      guide && svg("path.guide", { d: line(guide, x, y) }),
      points.map(([a, b]) => svg("circle.dot", { cx: x(a), cy: y(b), r: 3 })),
    ],
    stops: points.map(([x, y]) => ({ x, y, text: `${across.title} ${number(x)}\n${up.title} ${number(y)}` })),
  });
}
