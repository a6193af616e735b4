// A bar in a table's cell. The table carries the names and numbers, for screen readers and narrow windows alike.

import { svg } from "../dom.js";

/** From `start` to `end`, where the cell spans `range`. */
export function bar(start, end, [low, high], title, tone = "plain") {
  const share = (amount) => `${(100 * amount) / (high - low || 1)}%`;
  const shape = {
    x: share(Math.min(start, end) - low),
    width: tone === "level" ? 1 : share(Math.abs(end - start)),
    y: 2,
    height: 14,
    rx: 3,
  };
  return svg(
    `svg.bar.${tone}`,
    { height: 18, "aria-hidden": "true" },
    svg("rect", shape, title && svg("title", title)),
  );
}
