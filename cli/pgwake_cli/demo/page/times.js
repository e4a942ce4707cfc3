// The job sends New York's wall clock as if it were UTC, so it reads the same everywhere.

function format(options) {
  const formatter = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
  return (time) => formatter.format(new Date(time));
}

export const clockTime = format({ timeStyle: "short" });
export const shortDate = format({ day: "numeric", month: "short" });
export const longDate = format({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
