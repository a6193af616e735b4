// Calls to the public API. Addresses are relative, so the console also works under a proxy's path prefix.

const KEY_ITEM = "boostyard-key";

/** Kept for this tab only. */
export const key = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (text) => sessionStorage.setItem(KEY_ITEM, text),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

export class ApiError extends Error {
  constructor({ title, status, detail }) {
    super(detail);
    Object.assign(this, { title, status });
  }

  get needsKey() {
    return this.status === 401 || (this.status === 403 && key.get() !== null);
  }

  get mayPass() {
    return this.status === 0 || (this.status >= 502 && this.status <= 504);
  }
}

const unreachable = () =>
  new ApiError({ title: "No connection", status: 0, detail: "The server does not answer. Check that it is running." });

function refusal(status, text) {
  try {
    return new ApiError({ ...JSON.parse(text), status });
  } catch {
    return new ApiError({ title: `Error ${status}`, status, detail: "A proxy in front of the server refused this." });
  }
}

/** A tag for templates, which keeps each value within its own part of an address. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map((value) => encodeURIComponent(value).replaceAll("%40", "@")));
}

const authorization = () => (key.get() ? { Authorization: `Bearer ${key.get()}` } : {});

/** Whole numbers that JavaScript would round, such as long ids, stay text. */
function parse(text) {
  const keepDigits = (_name, value, context) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
      ? context.source
      : value;
  return text ? JSON.parse(text, /[:,[]-?\d{16}/.test(text) ? keepDigits : undefined) : null;
}

async function send(method, address, { json, body, signal } = {}) {
  const headers = { ...authorization(), ...(json && { "Content-Type": "application/json" }) };
  const request = { method, headers, signal, body: json ? JSON.stringify(json) : body };
  const response = await fetch(address, request).catch(() => {
    signal?.throwIfAborted();
    throw unreachable();
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

export async function call(method, address, options) {
  return parse(await (await send(method, address, options)).text());
}

export const get = (address, signal) => call("GET", address, { signal });

/** Null if it has been deleted. */
export function getIfThere(address, signal) {
  return get(address, signal).catch((error) => {
    if (error.status === 404) return null;
    throw error;
  });
}

/** Every page of a list. */
export async function getAll(address, signal, filter = {}) {
  const items = [];
  const query = new URLSearchParams({ ...filter, limit: 1000 });
  for (;;) {
    const page = await get(`${address}?${query}`, signal);
    items.push(...page.items);
    if (page.next === null) return items;
    query.set("cursor", page.next);
  }
}

/** A plain link could not send the key. */
export async function download(address, filename) {
  const href = URL.createObjectURL(await (await send("GET", address)).blob());
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  URL.revokeObjectURL(href);
}

/** `fetch` cannot tell how much of a body has been sent. */
export function upload(address, file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", address);
    Object.entries(authorization()).forEach((header) => request.setRequestHeader(...header));
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onload = () =>
      request.status < 300 ? resolve(parse(request.response)) : reject(refusal(request.status, request.response));
    request.onerror = () => reject(unreachable());
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    const form = new FormData();
    form.append("file", file);
    request.send(form);
  });
}
