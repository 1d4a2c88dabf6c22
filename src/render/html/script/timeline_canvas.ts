// Paints rows of slices over a span of time, and says what lies under a point.

import { html } from "./dom";
import { timeTicks } from "./labels";
import { type Span, views } from "./run";
import { isCurrent, isDimmed, selected } from "./selection";
import { indexAt, type Row, type Slice } from "./timeline_rows";

const RULER_PX = 20;
const LEAST_LABEL_PX = 34;
const LETTER_PX = 6.4;

export interface Place {
  row: Row;
  slice: Slice;
}

const colors = new Map<string, string>();
export const forgetColors = (): void => colors.clear();

function colorOf(paint: string): string {
  if (!colors.has(paint)) {
    const isCause = views.causes.some(([name]) => name === paint);
    const probe = html("i", { [isCause ? "data-cause" : "data-paint"]: paint });
    document.body.append(probe);
    colors.set(paint, getComputedStyle(probe).backgroundColor);
    probe.remove();
  }
  return colors.get(paint) ?? "";
}

function inkOn(color: string): string {
  const [red = 0, green = 0, blue = 0] = (color.match(/\d+/g) ?? []).map(Number);
  return 0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "#000" : "#fff";
}

export class TimelineCanvas {
  readonly element = html("canvas");
  rows: Row[] = [];
  span: Span = { start: 0, end: 1 };
  private width = 0;
  private readonly pen = this.element.getContext("2d") as CanvasRenderingContext2D;

  private get left(): number {
    return this.width < 600 ? 70 : 104;
  }

  get nsPerPx(): number {
    return (this.span.end - this.span.start) / Math.max(1, this.width - this.left);
  }

  timeAt(x: number): number {
    return this.span.start + (x - this.left) * this.nsPerPx;
  }

  placeAt(x: number, y: number): Place | null {
    const row = this.rows.find((one) => y >= this.topOf(one) && y < this.topOf(one) + one.height);
    const slice = row?.slices[indexAt(row, this.timeAt(x - 1))];
    return row && slice && x >= this.left && slice.start <= this.timeAt(x + 1)
      ? { row, slice }
      : null;
  }

  paint(): void {
    const { element, pen } = this;
    const height = this.topOf(null);
    this.width = element.clientWidth;
    element.style.height = `${height}px`;
    element.width = Math.round(this.width * devicePixelRatio);
    element.height = Math.round(height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.paintRuler(height);
    for (const row of this.rows) this.paintRow(row, this.topOf(row));
  }

  /** Over all rows, or one. */
  outline(span: Span, row?: Row): void {
    const [from, to] = [this.xOf(span.start), this.xOf(span.end)];
    const top = row ? this.topOf(row) : RULER_PX;
    if (span.end < this.span.start || span.start > this.span.end) return;
    this.pen.strokeStyle = colorOf("ink");
    this.pen.lineWidth = 1.5;
    this.pen.strokeRect(
      from,
      top,
      Math.max(2, to - from),
      (row?.height ?? this.topOf(null) - top) - 1,
    );
  }

  connect(launch: Place, work: Place): void {
    this.outline(launch.slice, launch.row);
    this.outline(work.slice, work.row);
    this.pen.strokeStyle = colorOf("ink");
    this.pen.beginPath();
    this.pen.moveTo(this.xOf(launch.slice.start), this.topOf(launch.row) + launch.row.height);
    this.pen.lineTo(this.xOf(work.slice.start), this.topOf(work.row));
    this.pen.stroke();
  }

  private xOf(ns: number): number {
    return Math.min(
      this.width,
      Math.max(this.left, this.left + (ns - this.span.start) / this.nsPerPx),
    );
  }

  // Of null, the foot of the last row.
  private topOf(wanted: Row | null): number {
    let top = RULER_PX;
    for (const row of this.rows) {
      top += row.label ? 4 : 0;
      if (row === wanted) break;
      top += row.height;
    }
    return top;
  }

  private paintRuler(height: number): void {
    const { pen } = this;
    for (const [ns, label] of timeTicks(this.span, (this.width - this.left) / 90)) {
      const x = this.xOf(ns);
      pen.fillStyle = colorOf("line");
      pen.fillRect(x, 2, 1, height);
      pen.fillStyle = colorOf("quiet");
      if (ns > 0 && x + 56 < this.width) pen.fillText(label, x + 4, 9);
    }
  }

  private paintRow(row: Row, top: number): void {
    const { pen } = this;
    pen.fillStyle = colorOf("quiet");
    pen.fillText(row.label, 0, top + row.height / 2, this.left - 6);
    pen.fillStyle = colorOf("track");
    for (const { start, end } of row.device?.detailed ?? []) {
      pen.fillRect(this.xOf(start), top, this.xOf(end) - this.xOf(start), row.height - 1);
    }
    // Slices narrower than a pixel share one, which is as opaque as they fill it.
    let pending: { x: number; width: number; slice: Slice } | null = null;
    const flush = (): void => {
      if (pending)
        this.paintSlice(
          pending.slice,
          pending.x,
          1,
          top,
          row,
          0.25 + 0.75 * Math.min(1, pending.width),
        );
      pending = null;
    };
    for (let at = indexAt(row, this.span.start); at < row.slices.length; at++) {
      const slice = row.slices[at] as Slice;
      if (slice.start > this.span.end) break;
      const from = this.xOf(slice.start);
      const width = this.xOf(slice.end) - from;
      if (pending && (width >= 1 || Math.floor(from) !== pending.x)) flush();
      if (width >= 1) {
        this.paintSlice(slice, from, width, top, row, 1);
      } else {
        pending ??= { x: Math.floor(from), width: 0, slice };
        pending.width += width;
        if (this.isFaint(pending.slice, row) && !this.isFaint(slice, row)) pending.slice = slice;
      }
    }
    flush();
    pen.globalAlpha = 1;
  }

  // A frame spans many operators, so only another line can be said not to be it.
  private isFaint(slice: Slice, row: Row): boolean {
    const isFrame = slice.paint === "user" || slice.paint === "library";
    if (!row.device || (isFrame && selected()?.kind !== "line")) return false;
    return isDimmed(slice) && !(slice.selection && isCurrent(slice.selection));
  }

  private paintSlice(
    slice: Slice,
    x: number,
    width: number,
    top: number,
    row: Row,
    alpha: number,
  ): void {
    const { pen } = this;
    const height = row.height - 1;
    const filled = height * (slice.share ?? 1);
    const drawn = width > 4 && slice.above === undefined ? width - 1 : width;
    pen.globalAlpha = alpha * (this.isFaint(slice, row) ? 0.3 : 1);
    pen.fillStyle = colorOf(slice.paint);
    pen.fillRect(x, top + height - filled, drawn, filled);
    if (slice.above) {
      pen.globalAlpha *= 0.45;
      pen.fillStyle = colorOf(slice.above);
      pen.fillRect(x, top, drawn, height - filled);
    } else if (slice.share === undefined && width >= LEAST_LABEL_PX) {
      const letters = Math.floor((width - 6) / LETTER_PX);
      const isFaint = this.isFaint(slice, row);
      pen.globalAlpha = isFaint ? 0.7 : 1;
      pen.fillStyle = slice.cause >= 0 && !isFaint ? inkOn(colorOf(slice.paint)) : colorOf("ink");
      const text =
        slice.label.length > letters ? `${slice.label.slice(0, letters - 1)}…` : slice.label;
      pen.fillText(text, x + 3, top + height / 2 + 0.5, width - 6);
    }
  }
}
