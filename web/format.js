const UNKNOWN = "unknown";

const rounded = (value) => Number(value.toPrecision(3)).toLocaleString("en");

export const count = (value) => Math.round(value).toLocaleString("en");

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const brief = (value) => value.toLocaleString("en", { notation: "compact" });

export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");

export const nameOf = ({ schema, table }) => `${schema}.${table}`;

export const destinationOf = (item) => `${item.destination_database}.${item.destination_table}`;

export function size(bytes) {
  if (bytes === null || bytes === undefined) return UNKNOWN;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${rounded(Math.max(bytes, 0) / 1024 ** power)} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds === null) return UNKNOWN;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${rounded(seconds)} s`;
  if (seconds < 7200) return `${rounded(seconds / 60)} min`;
  if (seconds < 172800) return `${rounded(seconds / 3600)} h`;
  return `${rounded(seconds / 86400)} days`;
}
