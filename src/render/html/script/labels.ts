// How things and figures are written. A key names a thing in the page's address.

import { frameAt, nameOf, operatorAt, type Span, type Where } from "./run";

export function significant(value: number): string {
  const size = Math.abs(value);
  return size >= 99.95 || size === 0 ? value.toFixed(0) : value.toPrecision(3);
}

export function duration(ns: number): string {
  if (ns >= 999.5e6) return `${significant(ns / 1e9)} s`;
  return ns >= 999.5e3 ? `${significant(ns / 1e6)} ms` : `${significant(ns / 1e3)} µs`;
}

export function percent(share: number): string {
  if (share > 0 && share < 0.001) return "<0.1%";
  const isCoarse = share === 0 || (share >= 0.0995 && (share < 0.995 || share >= 1));
  return `${(100 * share).toFixed(isCoarse ? 0 : 1)}%`;
}

export function bytes(count: number): string {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(count) / 10)));
  return `${significant(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const baseName = (file: string): string => file.slice(file.lastIndexOf("/") + 1);
export const whereKey = (where: Where): string => `${where.file}:${where.line}`;

export function whereOf(frame: number): Where {
  const [, file, name, line] = frameAt(frame);
  return { file: nameOf(file), line, function: nameOf(name) };
}

export function whereLabel(where: Where): string {
  return where.file ? `${baseName(where.file)}:${where.line} (${where.function})` : where.function;
}

export const frameKey = (frame: number): string =>
  frameAt(frame)[1] ? whereKey(whereOf(frame)) : "";
export const frameLabel = (frame: number): string => whereLabel(whereOf(frame));

export const withoutNamespace = (name: string): string =>
  name.replace(/aten::(_scaled_dot_product_)?/g, "");

/** With all of its shapes. */
export function operatorName(row: number): string {
  const [name, , , isBackward] = operatorAt(row);
  const brief = withoutNamespace(nameOf(name));
  return isBackward && !/backward/i.test(brief) ? `${brief} (backward)` : brief;
}

export function operatorInputs(row: number): string {
  const [, shapes, dtype] = operatorAt(row);
  return `${nameOf(shapes)} ${nameOf(dtype)}`.trim();
}

export const operatorKey = (row: number): string =>
  `${operatorName(row)} ${operatorInputs(row)}`.trim();

/** Of "Net.blocks.*.up (Linear)": Net, blocks.*, and up (Linear). */
export const moduleParts = (path: string): string[] => path.split(/\.(?!\*)|\//).filter(Boolean);

/** At most `most` round values that cover the range. */
export function ticks(from: number, to: number, most: number): number[] {
  const least = (to - from) / Math.max(1, most);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(from / step);
  const count = Math.max(0, Math.floor(to / step) - first + 1);
  return Array.from({ length: count || 0 }, (_, at) => (first + at) * step);
}

/** Far into a run, three digits cannot tell ticks apart, so they count from the start. */
export function timeTicks(span: Span, most: number): [ns: number, label: string][] {
  const base = span.start > 5 * (span.end - span.start) ? span.start : 0;
  const labelOf = (ns: number): string => {
    if (!base) return duration(ns);
    return ns ? `+${duration(ns)}` : `${(base / 1e9).toFixed(4)} s`;
  };
  const offsets = ticks(span.start - base, span.end - base, most);
  return offsets.map((ns) => [base + ns, labelOf(ns)]);
}
