// Numbers and times as text. What is not known shows as a dash.

const orDash = (format) => (value) => (value == null ? "–" : format(value));
const numbers = (options) => new Intl.NumberFormat("en-US", options).format;
const whole = numbers({ maximumFractionDigits: 0 });
const tenths = numbers({ maximumFractionDigits: 1 });
const rounded = (value) => (value < 10 ? tenths(value) : whole(value));
const monthAndDay = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric" }).format;

const SECONDS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
  ["ms", 0.001],
];
const BYTES = [
  ["TiB", 2 ** 40],
  ["GiB", 2 ** 30],
  ["MiB", 2 ** 20],
  ["KiB", 2 ** 10],
  ["B", 1],
];

const inUnits = (units) => (value) => {
  const [unit, size] = units.find(([, size]) => value >= size) ?? units.at(-1);
  return `${rounded(Math.max(0, value) / size)} ${unit}`;
};

export const text = orDash(String);
export const count = orDash(whole);
export const rate = orDash((value) => `${rounded(value)}/s`);
export const duration = orDash(inUnits(SECONDS));
export const bytes = orDash(inUnits(BYTES));
export const compact = orDash(numbers({ notation: "compact", maximumSignificantDigits: 3 }));

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** The time between two moments in Unix ms, to the second. */
export function elapsed(from, to) {
  const seconds = Math.round((to - from) / 1000);
  return seconds < 1 ? "0 s" : duration(seconds);
}

export const clock = (time) => new Date(time).toTimeString().slice(0, 8);

/** Local time to the millisecond, with the day unless it is today. */
export function moment(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? "" : `${monthAndDay(date)} `;
  return `${day}${clock(time)}.${String(date.getMilliseconds()).padStart(3, "0")}`;
}
