// The whole run above, and below it the part in view, down to single kernels.

import { button, choice, html, remark, view, whenResized } from "./dom";
import { causeOf, type Device, page, type Span, views } from "./run";
import { isSelected, onSelect, selected, toggle } from "./selection";
import { forgetColors, type Place, TimelineCanvas } from "./timeline_canvas";
import {
  busyRow,
  describe,
  gpuRows,
  hostRows,
  indexAt,
  phaseRow,
  type Row,
  stepRow,
} from "./timeline_rows";

const { devices, windows, end_ns: endNs } = views.timeline;
const subject = devices[views.timeline.subject] ?? devices[0];
const WHOLE: Span = { start: 0, end: Math.max(1, endNs) };
const hasHung = page.findings.some((finding) => finding.cause === "hang");
const LEAST_SPAN_NS = 2000;
const MOST_LINKS = 200;

const overlaps = (a: Span, b: Span): boolean => a.start < b.end && b.start < a.end;
const padded = ({ start, end }: Span, share = 0.02): Span => ({
  start: start - share * (end - start),
  end: end + share * (end - start),
});

// Only its bins have causes.
function steadyPart(): Span {
  const bins = devices[0]?.bins.filter(([, , , work, idle]) => work >= 0 || idle >= 0) ?? [];
  return { start: bins[0]?.[0] ?? 0, end: bins.at(-1)?.[1] ?? WHOLE.end };
}

class Timeline {
  readonly overview = new TimelineCanvas();
  readonly detail = new TimelineCanvas();
  readonly caption = html("p", { class: "caption", "aria-live": "polite" });
  private readonly gpus = devices.map((device) => ({
    device,
    rows: [busyRow(device), ...gpuRows(device)],
  }));
  private focus: Place | null = null;
  private isPaintDue = false;

  constructor() {
    this.overview.rows = [
      phaseRow(),
      ...(this.gpus.find((gpu) => gpu.device === subject)?.rows.slice(0, 1) ?? []),
    ];
    this.overview.span = WHOLE;
    this.showHostOf(subject);
    this.show(windows[0] ? padded(windows[0]) : WHOLE);
  }

  // The GPUs of all ranks lie together, and the host of one above them.
  showHostOf(host: Device | undefined): void {
    const rows = [
      stepRow(),
      ...(host ? hostRows(host) : []),
      ...this.gpus.flatMap((gpu) => gpu.rows),
    ];
    this.detail.rows = rows.filter((row) => row.slices.length);
    this.point(null);
  }

  show(span: Span): void {
    const length = Math.min(WHOLE.end, Math.max(LEAST_SPAN_NS, span.end - span.start));
    const start = Math.max(0, Math.min(WHOLE.end - length, (span.start + span.end - length) / 2));
    this.detail.span = { start, end: start + length };
    this.paintSoon();
  }

  pan(ns: number): void {
    this.show({ start: this.detail.span.start + ns, end: this.detail.span.end + ns });
  }

  zoom(factor: number, aboutNs?: number): void {
    const { start, end } = this.detail.span;
    const focused = this.focus && overlaps(this.focus.slice, this.detail.span) && this.focus.slice;
    const about = aboutNs ?? (focused ? Math.max(start, focused.start) : (start + end) / 2);
    this.show({ start: about - (about - start) * factor, end: about + (end - about) * factor });
  }

  point(place: Place | null): void {
    this.focus = place;
    this.caption.replaceChildren(place ? describe(place.slice) : "");
    this.paintSoon();
  }

  choose(): void {
    if (this.focus?.slice.selection) toggle(this.focus.slice.selection);
  }

  /** To another row, or to another slice of the row. */
  step(rowStep: number, sliceStep: number): void {
    const { rows, span } = this.detail;
    const from = this.focus?.row ?? rows.find((one) => one.isWork) ?? rows[0];
    const row = from && rows[rows.indexOf(from) + (this.focus ? rowStep : 0)];
    if (!row) return;
    const own = this.focus && row === from ? row.slices.indexOf(this.focus.slice) + sliceStep : -1;
    const slice =
      row.slices[own] ?? row.slices[indexAt(row, this.focus?.slice.start ?? span.start)];
    if (slice) this.reveal({ row, slice });
  }

  /** From a kernel to its launch, and back. */
  followLink(): void {
    const [other] = this.linked();
    if (other) this.reveal(other);
  }

  /** Moves to another window if only that has what is selected. */
  revealSelection(): void {
    const has = (span: Span): boolean =>
      this.detail.rows.some(
        (row) => row.device && row.slices.some((one) => overlaps(one, span) && isSelected(one)),
      );
    const other = selected() && !has(this.detail.span) && windows.find(has);
    if (other) this.show(padded(other));
    this.paintSoon();
  }

  paintSoon(): void {
    if (this.isPaintDue) return;
    this.isPaintDue = true;
    requestAnimationFrame(() => {
      this.isPaintDue = false;
      this.paint();
    });
  }

  private reveal(place: Place): void {
    const { start, end } = this.detail.span;
    if (!overlaps(place.slice, this.detail.span)) this.pan(place.slice.start - (start + end) / 2);
    this.point(place);
  }

  private linked(): Place[] {
    const { row: own, slice: focused } = this.focus ?? {};
    if (!own || !focused?.launch) return [];
    const isOtherEnd = (row: Row): boolean =>
      row.device === own.device && !row.isWork !== !own.isWork;
    return this.detail.rows
      .filter(isOtherEnd)
      .flatMap((row) =>
        row.slices.filter((one) => one.launch === focused.launch).map((slice) => ({ row, slice })),
      )
      .slice(0, MOST_LINKS);
  }

  private paint(): void {
    const { focus, detail, overview } = this;
    overview.paint();
    overview.outline(detail.span);
    detail.paint();
    detail.element.dataset.span = `${Math.round(detail.span.start)} ${Math.round(detail.span.end)}`;
    if (!focus) return;
    detail.outline(focus.slice, focus.row);
    for (const other of this.linked()) {
      if (focus.row.isWork) detail.connect(other, focus);
      else detail.connect(focus, other);
    }
  }
}

function followPointer(timeline: Timeline): void {
  const { detail, overview } = timeline;
  const canvas = detail.element;
  let drag: { x: number; hasMoved: boolean } | null = null;
  canvas.addEventListener("pointerdown", (event) => {
    drag = { x: event.offsetX, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) {
      timeline.point(detail.placeAt(event.offsetX, event.offsetY));
    } else if (drag.hasMoved || Math.abs(event.offsetX - drag.x) > 3) {
      timeline.pan((drag.x - event.offsetX) * detail.nsPerPx);
      drag = { x: event.offsetX, hasMoved: true };
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag && !drag.hasMoved) {
      timeline.point(detail.placeAt(event.offsetX, event.offsetY));
      timeline.choose();
    }
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => {
    drag = null;
  });
  canvas.addEventListener("dblclick", (event) => {
    const place = detail.placeAt(event.offsetX, event.offsetY);
    if (place) timeline.show(padded(place.slice, 0.5));
  });
  // The plain wheel stays the page's.
  const onWheel = (event: WheelEvent): void => {
    if (event.ctrlKey || event.metaKey) {
      const turn = Math.max(-30, Math.min(30, event.deltaY));
      timeline.zoom(Math.exp(turn / 80), detail.timeAt(event.offsetX));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      timeline.pan(event.deltaX * detail.nsPerPx);
    } else {
      return;
    }
    event.preventDefault();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
  for (const type of ["pointerdown", "pointermove"] as const) {
    overview.element.addEventListener(type, (event) => {
      const middle = (detail.span.start + detail.span.end) / 2;
      if (event.buttons) timeline.pan(overview.timeAt(event.offsetX) - middle);
      const place = overview.placeAt(event.offsetX, event.offsetY);
      timeline.caption.replaceChildren(place ? describe(place.slice) : "");
    });
  }
}

function followKeys(timeline: Timeline): void {
  const canvas = timeline.detail.element;
  const tenth = (): number => (timeline.detail.span.end - timeline.detail.span.start) / 10;
  const actions: Record<string, () => void> = {
    w: () => timeline.zoom(0.7),
    s: () => timeline.zoom(1 / 0.7),
    "+": () => timeline.zoom(0.7),
    "-": () => timeline.zoom(1 / 0.7),
    a: () => timeline.pan(-tenth()),
    d: () => timeline.pan(tenth()),
    l: () => timeline.followLink(),
    ArrowLeft: () => timeline.step(0, -1),
    ArrowRight: () => timeline.step(0, 1),
    ArrowUp: () => timeline.step(-1, 0),
    ArrowDown: () => timeline.step(1, 0),
    Enter: () => timeline.choose(),
  };
  canvas.tabIndex = 0;
  canvas.role = "application";
  canvas.ariaLabel = "Timeline";
  canvas.addEventListener("keydown", (event) => {
    const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : actions[event.key];
    if (action) event.preventDefault();
    action?.();
  });
}

function legendOf(timeline: Timeline): HTMLElement {
  const causes = new Set<number>();
  for (const row of timeline.detail.rows) for (const slice of row.slices) causes.add(slice.cause);
  const keys = [...causes].map(causeOf).filter(Boolean).sort();
  const entries = keys.map((key) =>
    html("span", {}, html("i", { class: "key", "data-cause": key }), key),
  );
  return html("p", { class: "legend" }, ...entries);
}

export function timelineView(): HTMLElement | string {
  if (!devices.length) return `Timeline: ${page.remedies.timeline}`;
  const timeline = new Timeline();
  const controls = html(
    "div",
    { class: "controls" },
    button("Whole run", () => timeline.show(WHOLE)),
    button("Steady part", () => timeline.show(padded(steadyPart()))),
    ...windows.map((one) => button(one.name, () => timeline.show(padded(one)))),
    button("+", () => timeline.zoom(0.4), { "aria-label": "Zoom in" }),
    button("−", () => timeline.zoom(2.5), { "aria-label": "Zoom out" }),
  );
  if (devices.length > 1) {
    const names = devices.map((device) => device.name);
    const showHost = (name: string): void => timeline.showHostOf(devices[names.indexOf(name)]);
    controls.append(html("small", {}, "Host of"), choice("Host", names, showHost, subject?.name));
  }
  followPointer(timeline);
  followKeys(timeline);
  timeline.overview.element.role = "img";
  timeline.overview.element.ariaLabel = "The whole run";
  const body = html(
    "div",
    { class: "timeline" },
    timeline.overview.element,
    timeline.detail.element,
  );
  whenResized(body, () => timeline.paintSoon());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    forgetColors();
    timeline.paintSoon();
  });
  onSelect(() => timeline.revealSelection());
  return view(
    "timeline",
    "Timeline",
    "Drag to pan, and Ctrl+scroll or double-click to zoom. Keys: W A S D, arrows, Enter, and L for a kernel's launch.",
    controls,
    body,
    timeline.caption,
    legendOf(timeline),
    remark(
      "The steps and gaps that the buttons name have every event. The rest is summarised, as how busy the GPU was and why it was idle.",
      "Stacks are sampled, and an operator spans the time before its launch.",
      page.is_recording ? "A launch may have the stack of the same launch in another step." : "",
      hasHung ? "The timeline ends where the hang begins." : "",
      ...views.timeline.notes,
    ),
  );
}
