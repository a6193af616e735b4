// Numbers, times and names, as people read them.

const significant = (digits) => new Intl.NumberFormat("en", { maximumSignificantDigits: digits });
const [FOUR_DIGITS, EIGHT_DIGITS] = [significant(4), significant(8)];
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 8 });
const PERCENT = new Intl.NumberFormat("en", { style: "percent", minimumFractionDigits: 1 });
const MOMENT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

const isExtreme = (value) => value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e15);

/** Four digits, or all of the whole part. */
export function number(value) {
  if (typeof value !== "number") return value ?? "–";
  if (isExtreme(value)) return value.toExponential(2);
  return (Math.abs(value) >= 1000 ? WHOLE : FOUR_DIGITS).format(value + 0); // adding 0 turns -0 into 0
}

/** A way to write numbers of up to this size, all with the same decimals, so that a column of them lines up. */
export function aligned(largest, signDisplay) {
  if (largest < 1e-4) return number;
  const decimals = Math.max(3 - Math.floor(Math.log10(largest)), 0);
  return new Intl.NumberFormat("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay })
    .format;
}

/** A stored value, in full. A float32 loses the noise that it gained on becoming a double. */
export function stored(value) {
  if (typeof value !== "number" || Number.isInteger(value) || String(value).length < 14) return String(value);
  const candidates = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return String(candidates.find((candidate) => Math.fround(candidate) === value) ?? value);
}

/** For an axis, whose neighbouring marks must not read the same. */
export function tick(value, [low, high]) {
  if (isExtreme(value)) return Number(value.toPrecision(6)).toExponential();
  return (high - low >= 1e4 ? COMPACT : EIGHT_DIGITS).format(value + 0);
}

export const percent = (share) => PERCENT.format(share);

export const moment = (iso) => MOMENT.format(new Date(iso));

export const count = (amount, noun, plural = `${noun}s`) => `${WHOLE.format(amount)} ${amount === 1 ? noun : plural}`;

export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 2 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** A parameter's value, as it would be written in a request. */
export function setting(value) {
  if (typeof value === "number") return String(Number.isInteger(value) ? value : Number(value.toPrecision(4)));
  if (Array.isArray(value) && value.every((each) => typeof each === "string")) return value.join(", ") || "–";
  return typeof value === "string" ? value : value == null ? "–" : JSON.stringify(value);
}

export const datasetName = (dataset) => dataset.name || dataset.id;

export const partName = (part) => ({ train: "Training", validation: "Held-out" })[part] ?? part;

export const LEARNERS = { gbtree: "Trees", gblinear: "Linear", ffm: "Factorization machine" };
