// The pieces that pages are laid out with.

import { h, newId } from "../dom.js";
import { number, partName } from "../format.js";
import { headline, higherIsBetter } from "../scores.js";

/** The top of a page. */
export function heading(title, { badges, facts = [], actions } = {}) {
  return h(
    "header.heading",
    h(
      "div",
      h("div.row", h("h1", title), badges),
      h(
        "p.facts",
        facts.filter(Boolean).map((fact) => h("span", fact)),
      ),
    ),
    actions && h("div.row", actions),
  );
}

export function card(title, { hint, tools }, ...content) {
  const id = newId();
  return h(
    "section.card",
    { "aria-labelledby": id },
    h("header", h("div", h("h2", { id }, title), hint && h("p.hint", hint)), tools),
    content,
  );
}

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export const aliasBadges = (aliases) => aliases.map((alias) => badge(alias, alias === "production" ? "good" : "plain"));

export const tiles = (...content) => h("dl.tiles", content);

export const tile = (name, value, note) => h("div", h("dt", name), h("dd", h("b", value), note && h("small", note)));

export const scoreTiles = (scores, rows) =>
  Object.entries(scores ?? {}).map(([metric, score]) =>
    tile(`${rows} ${metric}`, number(score), `${higherIsBetter(metric) ? "Higher" : "Lower"} is better`),
  );

/** For a table's cell. */
export function headlineScore(metrics) {
  const found = headline(metrics);
  return found ? [number(found.score), " ", h("small", `${partName(found.part).toLowerCase()} ${found.metric}`)] : "–";
}

export const properties = (pairs) =>
  h(
    "dl.properties",
    pairs.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
