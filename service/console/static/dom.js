// The only way that elements are made. A string always becomes a text node, so it can never become markup.

/** `h("a.button", { href, onclick }, "text", [more])`. The attributes are optional; null and false are left out. */
export function h(selector, ...content) {
  return build((tag) => document.createElement(tag), selector, content);
}

export function svg(selector, ...content) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, content);
}

function build(create, selector, content) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else element.setAttribute(name, value === true ? "" : value);
  }
  for (const name of classes) element.classList.add(name);
  return fill(element, content);
}

/** Replace an element's children. */
export function fill(element, ...content) {
  element.replaceChildren();
  for (const child of content.flat(Infinity)) {
    if (child != null && child !== false) element.append(child);
  }
  return element;
}

/** A place that is drawn again only when its data changes, and so keeps focus and selection in between. */
export function slot(draw) {
  const element = h("div.slot");
  let shown;
  element.show = (...data) => {
    const fingerprint = JSON.stringify(data);
    if (fingerprint !== shown) fill(element, draw(...data));
    shown = fingerprint;
    return element;
  };
  return element;
}

let lastId = 0;

export const newId = () => `id${++lastId}`;

/** Tell a screen reader. */
export function announce(text) {
  document.getElementById("announcer").textContent = text;
}
