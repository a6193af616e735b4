// ROC curves: what share of a class is caught, against the share of other rows that are taken for it.

import { h, svg } from "../dom.js";
import { number, percent } from "../format.js";
import { card } from "../parts/layout.js";
import { clipped } from "../parts/tables.js";
import { legend, line, plot } from "./plot.js";

export function rocCurves(curves, nClasses) {
  const stopsOf = ({ positive, points }) =>
    points.map(([x, y, threshold]) => ({
      x,
      y,
      text: `${positive} from ${number(threshold)}\nCatches ${percent(y)}\nFalse alarms ${percent(x)}`,
    }));
  const chart = plot(320).show({
    label: `ROC curve. ${curves.map(({ positive, auc }) => `The area for ${positive} is ${number(auc)}.`).join(" ")}`,
    x: { title: "False positive rate", range: [0, 1] },
    y: { title: "True positive rate", range: [0, 1] },
    marks: (x, y) => [
      curves.length === 1 && svg("path.area", { d: line([[0, 0], ...curves[0].points, [1, 0]], x, y) }),
      svg("path.guide", {
        d: line(
          [
            [0, 0],
            [1, 1],
          ],
          x,
          y,
        ),
      }),
      curves.map(({ points }, at) => svg(`path.curve.series-${at}`, { d: line([[0, 0], ...points], x, y) })),
    ],
    stops: curves.flatMap(stopsOf),
  });
  const which = curves.length < nClasses ? `The ${curves.length} commonest classes, each` : "Each class";
  const hint = nClasses > 2 ? `${which} against the rest.` : "The nearer the top left corner, the better.";
  const names = curves.map(({ positive, auc }) => [clipped(positive), h("small", `AUC ${number(auc)}`)]);
  return card("ROC curve", { hint }, chart, legend(names));
}
