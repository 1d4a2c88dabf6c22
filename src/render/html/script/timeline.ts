// Which part of the timeline is in view, and which slice has the focus.

import { html } from "./dom";
import { type Device, type Span, views } from "./run";
import { isSelected, selected, toggle } from "./selection";
import { type Place, TimelineCanvas } from "./timeline_canvas";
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
export const subject = devices[views.timeline.subject] ?? devices[0];
export const WHOLE: Span = { start: 0, end: Math.max(1, endNs) };
const LEAST_SPAN_NS = 2000;
const MOST_LINKS = 200;

const overlaps = (a: Span, b: Span): boolean => a.start < b.end && b.start < a.end;
export const padded = ({ start, end }: Span, share = 0.02): Span => ({
  start: start - share * (end - start),
  end: end + share * (end - start),
});

export class Timeline {
  readonly overview = new TimelineCanvas();
  readonly detail = new TimelineCanvas();
  readonly caption = html("p", { class: "caption", "aria-live": "polite" });
  private readonly gpus = devices.map((device) => ({
    device,
    rows: [busyRow(device), ...gpuRows(device)],
  }));
  private host: Device | undefined;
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
    this.host = host;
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
    const { focus } = this;
    if (!focus || !overlaps(focus.slice, span)) {
      const first = this.firstPlace();
      if (first) this.reveal(first);
      return;
    }
    const row = rows[rows.indexOf(focus.row) + rowStep];
    if (!row) return;
    const own = row === focus.row ? row.slices.indexOf(focus.slice) + sliceStep : -1;
    const slice = row.slices[own] ?? row.slices[indexAt(row, focus.slice.start)];
    if (slice) this.reveal({ row, slice });
  }

  /** From a kernel to its launch, and back. */
  followLink(): void {
    const [other] = this.linked();
    if (other) this.reveal(other);
    else this.caption.replaceChildren(this.whyNoLink());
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

  // Kernels before a window's start are of another step, whose launches the page may not have.
  private firstPlace(): Place | undefined {
    const { rows, span } = this.detail;
    const from = windows.find(({ start }) => start >= span.start && start < span.end) ?? span;
    const firstOf = (some: Row[]): Place | undefined =>
      some
        .flatMap((row) => {
          const slice = row.slices[indexAt(row, from.start)];
          return slice && overlaps(slice, span) ? [{ row, slice }] : [];
        })
        .sort((a, b) => a.slice.start - b.slice.start)[0];
    return firstOf(rows.filter((row) => row.isWork && row.device === this.host)) ?? firstOf(rows);
  }

  private whyNoLink(): string {
    const { row, slice } = this.focus ?? {};
    if (!row?.isWork) {
      return slice?.launch
        ? "The kernel of this launch is not on this page."
        : "L needs a kernel or its launch. Choose one with the arrows.";
    }
    return row.device === this.host
      ? "The launch of this kernel is not on this page."
      : `To reach the launch of this kernel, show the host of ${row.device?.name}.`;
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
