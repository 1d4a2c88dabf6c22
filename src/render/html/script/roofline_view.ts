// Each operator's speed against what the card can do at its arithmetic intensity.

import { html, offerFocus, remark, roveFocus, svg, view, whenResized } from "./dom";
import { duration, operatorKey, operatorName, percent, significant } from "./labels";
import { nameOf, operatorAt, originAt, page, type Sample, views } from "./run";
import { isDimmed, isSelected, onSelect, toggle } from "./selection";
import { sumOf } from "./tree";

const HEIGHT = 300;
const MARGIN = { left: 46, right: 14, top: 22, bottom: 38 };
const MOST_POINTS = 80;
// In FLOPs a byte. Operators whose arithmetic is not counted stand here, where only traffic binds.
const LEAST_INTENSITY = 0.25;
const TRAFFIC_ONLY = 0.5;

const shapesVary = (): boolean => views.shaped_samples.length > 0;
const knownSamples = (): Sample[] =>
  (shapesVary() ? views.shaped_samples : views.samples).filter(
    (one) => originAt(one.origin)[2] && one.limit_ns > 0 && one.bytes > 0,
  );

interface Point {
  operator: number;
  samples: Sample[];
  ns: number;
  share: number;
  intensity: number;
  flopsPerS: number;
  text: string;
}

function pointOf(operator: number, samples: Sample[], wholeNs: number): Point {
  const ns = sumOf(samples, (one) => one.ns);
  const flops = operatorAt(operator)[4] ? sumOf(samples, (one) => one.flops) : 0;
  const bytes = sumOf(samples, (one) => one.bytes);
  const intensity = Math.max(TRAFFIC_ONLY, flops / bytes);
  const rates = [`${significant(bytes / ns)} GB/s`];
  if (flops) rates.unshift(`${significant(flops / ns / 1e3)} TFLOPS`);
  const limit = percent(sumOf(samples, (one) => one.limit_ns) / ns);
  const text = `${operatorKey(operator)}: ${duration(ns)} at ${rates.join(" and ")}, ${limit} of its limit`;
  const flopsPerS = (1e9 * intensity * bytes) / ns;
  return { operator, samples, ns, share: ns / wholeNs, intensity, flopsPerS, text };
}

function pointsOf(): Point[] {
  const groups = new Map<number, Sample[]>();
  const known = knownSamples();
  for (const sample of known) {
    const operator = originAt(sample.origin)[2];
    groups.set(operator, [...(groups.get(operator) ?? []), sample]);
  }
  // Not of the steady part, in which a GPU that is mostly idle would have no dot.
  const wholeNs = sumOf(known, (one) => one.ns);
  return [...groups]
    .map(([operator, samples]) => pointOf(operator, samples, wholeNs))
    .filter((point) => point.share >= 0.001)
    .sort((a, b) => b.ns - a.ns)
    .slice(0, MOST_POINTS);
}

const logScale = (from: number, to: number, start: number, end: number) => (value: number) =>
  start + ((end - start) * Math.log(value / from)) / Math.log(to / from);

function decades(from: number, to: number): number[] {
  const first = Math.ceil(Math.log10(from));
  const length = Math.max(0, Math.floor(Math.log10(to)) - first + 1);
  return Array.from({ length }, (_, at) => 10 ** (first + at));
}

function dotOf(point: Point, cx: number, cy: number, caption: HTMLElement): SVGElement {
  const r = 3 + 16 * Math.sqrt(point.share);
  const dot = svg("circle", { cx, cy, r, role: "button" }, svg("title", {}, point.text));
  const press = (): void => toggle({ kind: "operator", key: operatorKey(point.operator) });
  dot.addEventListener("click", press);
  dot.addEventListener("keydown", (event) => {
    if (event.key === "Enter") press();
  });
  for (const type of ["focus", "pointerenter"]) {
    dot.addEventListener(type, () => caption.replaceChildren(point.text));
  }
  return dot;
}

function plot(points: Point[], bandwidth: number, width: number, caption: HTMLElement): SVGElement {
  const roofs = new Map<number, string>();
  for (const { operator } of points) {
    const [, , dtype, , rate] = operatorAt(operator);
    if (rate) roofs.set(rate, nameOf(dtype));
  }
  const rates = [...roofs.keys(), ...points.map((one) => one.flopsPerS), bandwidth * TRAFFIC_ONLY];
  const [low, high] = [Math.min(...rates) / 3, Math.max(...rates) * 3];
  const most = 3 * Math.max(high / bandwidth, ...points.map((one) => one.intensity));
  const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const x = logScale(LEAST_INTENSITY, most, MARGIN.left, right);
  const y = logScale(low, high, bottom, MARGIN.top);
  const text = (atX: number, atY: number, anchor: string, words: string): SVGElement =>
    svg("text", { x: atX, y: atY, "text-anchor": anchor }, words);

  const made = svg("svg", { width, height: HEIGHT, role: "group", "aria-label": "Roofline" });
  for (const rate of decades(low, high)) {
    made.append(svg("path", { class: "gridline", d: `M${MARGIN.left} ${y(rate)}H${right}` }));
    made.append(
      text(MARGIN.left - 6, y(rate) + 4, "end", String(Number((rate / 1e12).toPrecision(1)))),
    );
  }
  for (const intensity of decades(10, most)) {
    made.append(svg("path", { class: "gridline", d: `M${x(intensity)} ${MARGIN.top}V${bottom}` }));
    made.append(text(x(intensity), bottom + 15, "middle", String(intensity)));
  }
  made.append(text(0, 11, "start", "TFLOPS"), text(right, HEIGHT - 4, "end", "FLOPs a byte"));
  made.append(text(x(TRAFFIC_ONLY), bottom + 15, "middle", "traffic only"));
  const top = roofs.size ? Math.max(...roofs.keys()) : high;
  const slope = `M${x(LEAST_INTENSITY)} ${y(LEAST_INTENSITY * bandwidth)}L${x(top / bandwidth)} ${y(top)}`;
  made.append(svg("path", { class: "roof", d: slope }));
  for (const [rate, dtype] of roofs) {
    made.append(svg("path", { class: "roof", d: `M${x(rate / bandwidth)} ${y(rate)}H${right}` }));
    made.append(text(right, y(rate) - 6, "end", `${dtype}: ${significant(rate / 1e12)}`));
  }
  const labelled: [number, number][] = [];
  for (const point of points) {
    const [cx, cy] = [x(point.intensity), y(point.flopsPerS)];
    const dot = dotOf(point, cx, cy, caption);
    made.append(dot);
    const isClear = labelled.every(
      ([atX, atY]) => Math.abs(atX - cx) > 130 || Math.abs(atY - cy) > 16,
    );
    if (isClear && point.share >= 0.03) {
      labelled.push([cx, cy]);
      const [side, gap] = [cx > 0.6 * width ? -1 : 1, Number(dot.getAttribute("r")) + 4];
      made.append(
        text(
          cx + side * gap,
          cy + 12,
          side > 0 ? "start" : "end",
          operatorName(point.operator).slice(0, 28),
        ),
      );
    }
  }
  return made;
}

export function rooflineView(): HTMLElement | string {
  const points = pointsOf();
  const bandwidth = views.memory_bytes_per_s;
  if (!points.length || !bandwidth) {
    const hasShapes = views.operators.some(([, shapes]) => shapes);
    if (!hasShapes) return `Roofline: ${page.remedies.shapes}`;
    return bandwidth
      ? "Roofline: no operator's limit is known."
      : "Roofline: this card's limits are not known. Run `gpuscope bench` on it.";
  }
  const body = html("div", { class: "roofline" });
  const caption = html("p", { class: "caption", "aria-live": "polite" });
  const mark = (): void =>
    body.querySelectorAll("circle").forEach((dot, at) => {
      dot.classList.toggle("selected", points[at]?.samples.some(isSelected));
      dot.classList.toggle("dimmed", points[at]?.samples.every(isDimmed));
    });
  whenResized(body, (width) => {
    body.replaceChildren(plot(points, bandwidth, width, caption));
    offerFocus(body, "circle");
    mark();
  });
  roveFocus(body, "circle");
  onSelect(mark);
  const covered = points.reduce((sum, point) => sum + point.ns, 0) / views.steady_ns;
  return view(
    "roofline",
    "Roofline",
    "A dot's area is its time. The further below the roof, the more it could gain.",
    body,
    caption,
    remark(
      shapesVary()
        ? "The shapes vary, so these are the operators of the steps whose shapes were recorded."
        : `These operators take ${percent(covered)} of the steady part.`,
      `The slope is ${significant(bandwidth / 1e9)} GB/s, ${views.card_reference}; data in the cache can lift a dot above it.`,
    ),
  );
}
