// What the timeline draws: rows of slices, none of which overlap much within a row.

import { duration, frameKey, frameLabel, operatorKey, operatorName, percent } from "./labels";
import {
  causeOf,
  causeTitle,
  type Device,
  frameAt,
  framesOf,
  nameOf,
  originAt,
  page,
  type Span,
  type Track,
  USER,
  views,
} from "./run";
import type { Selectable, Selection } from "./selection";

const MOST_FRAMES = 9;
const MOST_RANGE_DEPTH = 4;
const NO_CAUSE = -1;

export interface Slice extends Span, Selectable {
  label: string;
  paint: string; // A cause, or a class of views.css.
  launch: number;
  selection: Selection | null;
  share?: number; // Of the row's height, from its foot.
  above?: string; // The paint of the rest of it.
}

export interface Row {
  label: string;
  height: number;
  slices: Slice[]; // By their starts.
  device?: Device; // For a row that has events only where that is detailed.
  isWork?: boolean;
}

const plain = (span: Span, label: string, paint: string): Slice => ({
  start: span.start,
  end: span.end,
  label,
  paint,
  origin: 0,
  kernel: 0,
  cause: NO_CAUSE,
  launch: 0,
  selection: null,
});

function selectionOf(origin: number): Selection | null {
  const [, line, operator] = originAt(origin);
  if (operator) return { kind: "operator", key: operatorKey(operator) };
  return line ? { kind: "line", key: frameKey(line) } : null;
}

function slicesOf({ kind, events }: Track): Slice[] {
  const slices: Slice[] = [];
  const selections = new Map<number, Selection | null>();
  for (let at = 0, start = 0; at < events.length; at += 6) {
    const [gap = 0, length = 0, name = 0, origin = 0, cause = NO_CAUSE, launch = 0] = events.slice(
      at,
      at + 6,
    );
    start += gap;
    if (!selections.has(origin)) selections.set(origin, selectionOf(origin));
    const slice = plain({ start, end: start + length }, nameOf(name), causeOf(cause) || kind);
    Object.assign(slice, { origin, cause, launch, selection: selections.get(origin) });
    if (kind === "operators") slice.label = operatorName(originAt(origin)[2]);
    if (kind === "gaps") slice.label = causeOf(cause);
    if (kind === "stream") {
      slice.kernel = name;
      slice.selection ??= { kind: "kernel", key: slice.label };
    }
    slices.push(slice);
  }
  return slices;
}

// All of the user's frames, and the innermost of the others.
function shownFrames(stack: number): number[] {
  const frames = framesOf(stack);
  const isUsers = (frame: number): boolean => frameAt(frame)[4] === USER;
  const others = frames.filter((frame) => !isUsers(frame));
  const room = Math.max(2, MOST_FRAMES - (frames.length - others.length));
  const dropped = new Set(others.slice(0, -room));
  return frames.filter((frame) => !dropped.has(frame)).slice(-MOST_FRAMES);
}

function stackLevels(samples: Slice[]): Slice[][] {
  const levels: Slice[][] = [];
  const stacks = new Map<number, number[]>();
  const lasts: number[] = [];
  for (const sample of samples) {
    const stack = originAt(sample.origin)[0];
    if (!stacks.has(stack)) stacks.set(stack, shownFrames(stack));
    stacks.get(stack)?.forEach((frame, depth) => {
      levels[depth] ??= [];
      const last = levels[depth].at(-1);
      if (last && lasts[depth] === frame && last.end >= sample.start) {
        last.end = sample.end;
        return;
      }
      const key = frameKey(frame);
      const slice = plain(
        sample,
        frameLabel(frame),
        frameAt(frame)[4] === USER ? "user" : "library",
      );
      levels[depth].push({
        ...slice,
        origin: sample.origin,
        selection: key ? { kind: "line", key } : null,
      });
      lasts[depth] = frame;
    });
  }
  return levels;
}

function rangeLevels(ranges: Slice[]): Slice[][] {
  const levels: Slice[][] = Array.from({ length: MOST_RANGE_DEPTH }, () => []);
  for (const range of ranges) {
    levels.find((level) => (level.at(-1)?.end ?? -Infinity) <= range.start)?.push(range);
  }
  return levels.filter((level) => level.length);
}

const TITLES = { stacks: "Stack", ranges: "Ranges", operators: "Operators", calls: "CUDA calls" };

export function hostRows(device: Device): Row[] {
  const tracks = device.tracks.filter(({ kind }) => kind in TITLES);
  const threads = [...new Set(tracks.map((track) => track.name))];
  const order = (track: Track): number =>
    threads.indexOf(track.name) * 4 + Object.keys(TITLES).indexOf(track.kind);
  return tracks
    .sort((a, b) => order(a) - order(b))
    .flatMap((track) => {
      const slices = slicesOf(track);
      let levels = [slices];
      if (track.kind === "stacks") levels = stackLevels(slices);
      if (track.kind === "ranges") levels = rangeLevels(slices);
      const thread = threads.indexOf(track.name);
      const label = TITLES[track.kind as keyof typeof TITLES] + (thread ? ` ${thread + 1}` : "");
      return levels.map((level, depth) => ({
        label: depth ? "" : label,
        height: 17,
        slices: level,
        device,
      }));
    });
}

// What lies between the bins must not pass for idle time.
function untracedSlices(device: Device): Slice[] {
  const sensor = device === views.timeline.devices[0] ? page.utilization : null;
  const readings = (sensor?.utilization ?? []).map((share, at) => ({
    start: 1e9 * (sensor?.at[at] ?? 0),
    end: 1e9 * (sensor?.at[at + 1] ?? Infinity),
    share,
  }));
  const ends = [0, ...device.bins.map(([, end]) => end)];
  const holes = ends
    .map((start, at) => ({ start, end: device.bins[at]?.[0] ?? views.timeline.end_ns }))
    .filter((hole) => hole.end > hole.start);
  return holes.flatMap((hole) => {
    const parts = readings.flatMap(({ start, end, share }) => {
      const part = { start: Math.max(start, hole.start), end: Math.min(end, hole.end) };
      if (share === null || part.end <= part.start) return [];
      const label = `Not traced; ${percent(share)} busy by the card's sensor`;
      return [{ ...plain(part, label, "calls"), share, above: "library" }];
    });
    return parts.some((part) => part.share > 0) ? parts : [plain(hole, "Not traced", "library")];
  });
}

export function busyRow(device: Device): Row {
  const slices = device.bins.map(([start, end, busy, work, idle]): Slice => {
    const cause = busy >= 50 ? work : idle;
    const why = causeOf(idle) && busy < 100 ? `; idle mostly for ${causeOf(idle)}` : "";
    const slice = plain({ start, end }, `${busy}% busy${why}`, causeOf(work) || "calls");
    const selection: Selection | null = causeOf(cause)
      ? { kind: "cause", key: causeOf(cause) }
      : null;
    return { ...slice, cause, selection, share: busy / 100, above: causeOf(idle) };
  });
  slices.push(...untracedSlices(device));
  return { label: device.name, height: 26, slices: slices.sort((a, b) => a.start - b.start) };
}

export function gpuRows(device: Device): Row[] {
  const of = (kind: string): Track[] => device.tracks.filter((track) => track.kind === kind);
  const row = (label: string, track: Track): Row => ({
    label,
    height: 20,
    slices: slicesOf(track),
    device,
    isWork: track.kind === "stream",
  });
  return [
    ...of("stream")
      .sort((a, b) => Number(a.name) - Number(b.name))
      .map((track) => row(`Stream ${track.name}`, track)),
    ...of("gaps").map((track) => row("GPU idle", track)),
  ];
}

export const phaseRow = (): Row => ({
  label: "Phases",
  height: 18,
  slices: views.timeline.phases.map((phase) => plain(phase, phase.name, "ranges")),
});

export function stepRow(): Row {
  const { steps } = views.timeline;
  const longest = Math.max(...steps.map((step) => step.end - step.start));
  const slices = steps.map((step) => ({
    ...plain(step, "A step", "user"),
    share: (step.end - step.start) / longest,
  }));
  return { label: "Step times", height: 20, slices };
}

export function describe(slice: Slice): string {
  const [, line, operator, module] = originAt(slice.origin);
  const isFrame = slice.paint === "user" || slice.paint === "library";
  const places = isFrame
    ? []
    : [operator && operatorKey(operator), nameOf(module), line && frameLabel(line)];
  const parts = [
    duration(slice.end - slice.start),
    ...places,
    slice.share ? "" : causeTitle(slice.cause),
  ];
  return `${slice.label}: ${parts.filter(Boolean).join(" · ")}`;
}

/** The first that ends after the time. */
export function indexAt(row: Row, ns: number): number {
  let [low, high] = [0, row.slices.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((row.slices[middle] as Slice).end <= ns) low = middle + 1;
    else high = middle;
  }
  return low;
}
