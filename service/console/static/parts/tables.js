// Tables, and ways through long lists.

import { fill, h } from "../dom.js";
import { number } from "../format.js";

/** A column is { title, cell(item), kind }, where kind is "number", "name" or "wide". The first heads its row. */
export function table(label, columns, items) {
  const cell = (item, column, at) =>
    h(at ? "td" : "th", { class: column.kind, scope: at ? null : "row" }, column.cell(item));
  return scroller(
    label,
    h(
      "thead",
      h(
        "tr",
        columns.map(({ title, kind }) => h("th", { class: kind, scope: "col" }, title)),
      ),
    ),
    h(
      "tbody",
      items.map((item) =>
        h(
          "tr",
          columns.map((column, at) => cell(item, column, at)),
        ),
      ),
    ),
  );
}

/** While it is too wide to fit, it takes the focus, so that the arrow keys can scroll it. */
export function scroller(label, ...content) {
  const element = h("div.scroller", h("table", { "aria-label": label }, content));
  const fits = () => element.scrollWidth <= element.clientWidth;
  new ResizeObserver(() => (fits() ? element.removeAttribute("tabindex") : (element.tabIndex = 0))).observe(element);
  return element;
}

/** A user's text, cut short if it is long. */
export const clipped = (text) => h("bdi.clipped", { title: text }, String(text));

/** Shows `size` items at a time, with a search by `nameOf` once they are more than that. */
export function paged(items, { size, noun, nameOf }, draw) {
  if (items.length <= size) return draw(items);
  const [body, position] = [h("div.slot"), h("span.hint", { role: "status" })];
  let [found, start] = [items, 0];
  const stepper = (text, direction, step) => {
    const onclick = () => button.ariaDisabled || show(start + step);
    const button = h("button.step", { type: "button", "aria-label": `${direction} ${noun}`, onclick }, text);
    return button;
  };
  const [previous, next] = [stepper("‹", "Previous", -size), stepper("›", "Next", size)];

  function show(from) {
    start = from;
    const end = Math.min(start + size, found.length);
    fill(body, found.length ? draw(found.slice(start, end)) : h("p.empty", `No ${noun} match.`));
    fill(position, found.length ? `${number(start + 1)}–${number(end)} of ${number(found.length)}` : "");
    previous.ariaDisabled = start === 0 ? "true" : null;
    next.ariaDisabled = end === found.length ? "true" : null;
  }

  function search({ target }) {
    found = items.filter((item) => nameOf(item).toLowerCase().includes(target.value.toLowerCase()));
    show(0);
  }

  show(0);
  const label = `Find ${noun}`;
  const finder = nameOf && h("input", { type: "search", placeholder: label, "aria-label": label, oninput: search });
  return [h("div.pager", finder, position, previous, next), body];
}

const PAGE_SIZE = 20;

/** The address of one page of a list that the server pages. */
export function pageAddress(section, query) {
  return `v1/${section}?${new URLSearchParams({ limit: PAGE_SIZE, ...(query.has("from") && { cursor: query.get("from") }) })}`;
}

export function pageLinks(section, query, page) {
  const newest = query.has("from") && h("a.button", { href: `#/${section}` }, "Newest");
  const older = page.next && h("a.button", { href: `#/${section}?from=${page.next}` }, "Older");
  return (newest || older) && h("nav.pager", { "aria-label": "Pages" }, newest, older);
}
