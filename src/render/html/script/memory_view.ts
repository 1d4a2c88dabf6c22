// The memory in use over the run, stacked by kind.

import { button, html, remark, svg, view, whenResized } from "./dom";
import { bytes, frameKey, ticks, timeTicks, whereKey, whereLabel } from "./labels";
import { type MemoryLayer, page, views } from "./run";
import { onSelect, selectedLines, toggle } from "./selection";

const HEIGHT = 220;
const MARGIN = { left: 62, right: 14, top: 10, bottom: 22 };
const HALF_LABEL_PX = 30;
const MOST_HOLDERS = 5;
const { at_ns: times, layers } = views.memory;

const sumsOf = (some: MemoryLayer[]): number[] =>
  times.map((_, at) => some.reduce((sum, layer) => sum + (layer.bytes[at] ?? 0), 0));

function plot(width: number, lines: Set<string>): SVGElement {
  const reserved = page.reserved?.reserved_bytes ?? [];
  const most = Math.max(1, ...sumsOf(layers), ...reserved);
  const from = Math.max(0, times[0] ?? 0);
  const to = Math.max(from + 1, times.at(-1) ?? 0);
  const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const x = (ns: number): number =>
    MARGIN.left + (right - MARGIN.left) * Math.min(1, Math.max(0, (ns - from) / (to - from)));
  const y = (count: number): number => bottom - ((bottom - MARGIN.top) * count) / most;
  // A total holds until the next one.
  const stairs = (at: number[], values: number[]): string[] =>
    values.flatMap((value, index) =>
      [at[index] ?? to, at[index + 1] ?? to].map(
        (ns) => `${x(ns).toFixed(1)} ${y(value).toFixed(1)}`,
      ),
    );

  const made = svg("svg", { width, height: HEIGHT, role: "img", "aria-label": "Memory over time" });
  const unit = 1024 ** Math.floor(Math.log2(most) / 10);
  for (const tick of ticks(0, most / unit, 5).map((value) => value * unit)) {
    made.append(svg("path", { class: "gridline", d: `M${MARGIN.left} ${y(tick)}H${right}` }));
    made.append(
      svg(
        "text",
        { x: MARGIN.left - 6, y: y(tick) + 4, "text-anchor": "end" },
        tick ? bytes(tick) : "0",
      ),
    );
  }
  for (const [ns, label] of timeTicks({ start: from, end: to }, width / 130)) {
    const anchor = x(ns) + HALF_LABEL_PX > width ? "end" : "middle";
    made.append(svg("text", { x: x(ns), y: HEIGHT - 6, "text-anchor": anchor }, label));
  }
  const hasSelected = layers.some((layer) => lines.has(frameKey(layer.line)));
  layers.forEach((layer, at) => {
    const [under, over] = [sumsOf(layers.slice(0, at)), sumsOf(layers.slice(0, at + 1))];
    const outline = [...stairs(times, over), ...stairs(times, under).reverse()];
    const key = frameKey(layer.line);
    const area = svg("path", { d: `M${outline.join("L")}Z`, "data-kind": layer.kind });
    area.append(svg("title", {}, `${layer.kind} ${key}: up to ${bytes(Math.max(...layer.bytes))}`));
    area.classList.toggle("dimmed", hasSelected && !lines.has(key));
    if (key) area.addEventListener("click", () => toggle({ kind: "line", key }));
    made.append(area);
  });
  if (reserved.length) {
    const at = (page.reserved?.at_s ?? []).map((seconds) => 1e9 * seconds);
    made.append(svg("path", { class: "roof reserved", d: `M${stairs(at, reserved).join("L")}` }));
  }
  return made;
}

function holderRows(): HTMLElement[] {
  return page.at_peak.slice(0, MOST_HOLDERS).map(({ where, kind, bytes: count }) => {
    const key = where && whereKey(where);
    const row = key
      ? button("", () => toggle({ kind: "line", key }), { "data-line": key })
      : html("div");
    row.className = "holder";
    row.append(
      html("i", { class: "key", "data-kind": kind }),
      html("span", {}, where ? whereLabel(where) : "No known line"),
      html("small", {}, kind),
      html("b", {}, bytes(count)),
    );
    return row;
  });
}

export function memoryView(): HTMLElement | string {
  if (times.length < 2 && !page.at_peak.length) return `Memory: ${page.remedies.memory}`;
  const kinds = [...new Set(layers.map((layer) => layer.kind))];
  const keys = kinds.map((kind) =>
    html("span", {}, html("i", { class: "key", "data-kind": kind }), kind),
  );
  if (page.reserved?.reserved_bytes)
    keys.push(html("span", {}, html("i", { class: "limit" }), "reserved"));
  const body = html("div", { class: "memory" });
  const holders = holderRows();
  const draw = (): void => {
    const lines = selectedLines();
    if (body.clientWidth && times.length > 1) body.replaceChildren(plot(body.clientWidth, lines));
    for (const row of holders) row.classList.toggle("selected", lines.has(row.dataset.line ?? ""));
  };
  whenResized(body, draw);
  onSelect(draw);
  return view(
    "memory-view",
    "Memory",
    "At the fullest moment of each stretch of the run.",
    html("p", { class: "legend" }, ...keys),
    body,
    ...(holders.length ? [html("h3", {}, "At the peak"), ...holders] : []),
    remark(
      kinds.includes("unknown")
        ? "The unknown part is in blocks that the capture does not have."
        : "",
      kinds.length === 1 && kinds[0] === "unknown" ? page.remedies.memory : "",
    ),
  );
}
