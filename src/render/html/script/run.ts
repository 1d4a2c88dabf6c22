// The data that a page embeds. src/analysis/exploration/exploration.hpp explains its tables, and
// src/render/json/page_data.cpp writes them. A number that stands for a row is 0 for none.

export const USER = 0;
export const LIBRARY = 1;

export interface Span {
  start: number;
  end: number;
}
export interface NamedSpan extends Span {
  name: string;
}
export interface Where {
  file: string;
  line: number;
  function: string;
}

export type Frame = [caller: number, file: number, name: number, line: number, owner: number];
export type Operator = [name: number, shapes: number, dtype: number, back: number, rate: number];
export type Origin = [stack: number, line: number, operator: number, module: number];

export interface Sample {
  origin: number;
  kernel: number;
  cause: number;
  ns: number;
  launches: number;
  flops: number;
  bytes: number;
  limit_ns: number;
}

export type TrackKind = "stacks" | "ranges" | "operators" | "calls" | "stream" | "gaps";

export interface Track {
  kind: TrackKind;
  name: string;
  // Six numbers for each: its start after the last one's, length, name, origin, cause and launch.
  events: number[];
}

export type Bin = [start: number, end: number, busyPercent: number, work: number, idle: number];

export interface Device {
  name: string;
  bins: Bin[];
  detailed: Span[];
  tracks: Track[];
}

export interface MemoryLayer {
  kind: string;
  line: number;
  bytes: number[];
}

interface Views {
  names: string[];
  causes: [name: string, title: string][];
  frames: Frame[];
  operators: Operator[];
  origins: Origin[];
  samples: Sample[];
  shaped_samples: Sample[];
  steady_ns: number;
  has_lines: boolean;
  memory_bytes_per_s: number | null;
  card_reference: string;
  notes: string[];
  timeline: {
    end_ns: number;
    phases: NamedSpan[];
    steps: Span[];
    windows: NamedSpan[];
    devices: Device[];
    subject: number;
    notes: string[];
  };
  memory: { at_ns: number[]; layers: MemoryLayer[] };
}

export interface Finding {
  cause: string;
  title: string;
  where: Where | null;
  library: Where | null;
}

export interface Excerpt {
  file: string;
  function: string;
  first_line: number;
  lines: string[];
}

interface PageData {
  views: Views;
  source: { excerpts: Excerpt[]; remark: string | null };
  findings: Finding[];
  kernel_facts: [name: string, text: string][];
  at_peak: { bytes: number; kind: string; where: Where | null }[];
  reserved: { at_s: number[]; reserved_bytes: number[] | null } | null;
  // The card's own sensor, for the time between bursts.
  utilization: { at: number[]; utilization: (number | null)[] } | null;
  is_recording: boolean;
  // How to get each view that this capture cannot fill.
  remedies: Record<"timeline" | "stacks" | "shapes" | "memory", string>;
}

export const page: PageData = JSON.parse(document.getElementById("run")?.textContent ?? "");
export const views = page.views;

export const nameOf = (row: number): string => views.names[row] ?? "";
export const causeOf = (row: number): string => views.causes[row]?.[0] ?? "";
export const causeTitle = (row: number): string => views.causes[row]?.[1] ?? "";
export const frameAt = (row: number): Frame => views.frames[row] ?? [0, 0, 0, 0, 0];
export const originAt = (row: number): Origin => views.origins[row] ?? [0, 0, 0, 0];
export const operatorAt = (row: number): Operator => views.operators[row] ?? [0, 0, 0, 0, 0];

/** Outermost first. */
export function framesOf(stack: number): number[] {
  const frames = [];
  for (let at = stack; at > 0; at = Math.min(at - 1, frameAt(at)[0])) frames.push(at);
  return frames.reverse();
}
