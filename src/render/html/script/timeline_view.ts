// The whole run above, and below it the part in view, down to single kernels.

import { button, choice, html, remark, view, whenResized } from "./dom";
import { causeOf, page, type Span, views } from "./run";
import { onSelect } from "./selection";
import { padded, subject, Timeline, WHOLE } from "./timeline";
import { forgetColors } from "./timeline_canvas";
import { followKeys, followPointer } from "./timeline_input";

const { devices, windows } = views.timeline;
const hasHung = page.findings.some((finding) => finding.cause === "hang");

// Only its bins have causes.
function steadyPart(): Span {
  const bins = devices[0]?.bins.filter(([, , , work, idle]) => work >= 0 || idle >= 0) ?? [];
  return { start: bins[0]?.[0] ?? 0, end: bins.at(-1)?.[1] ?? WHOLE.end };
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
