// Turns the pointer and the keys into moves of the timeline.

import { padded, type Timeline } from "./timeline";
import { describe } from "./timeline_rows";

export function followPointer(timeline: Timeline): void {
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

export function followKeys(timeline: Timeline): void {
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
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : actions[key];
    if (action) event.preventDefault();
    action?.();
  });
}
