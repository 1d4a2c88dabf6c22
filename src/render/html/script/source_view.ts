// The user's functions, with bars beside each line.

import { button, html, offerFocus, remark, roveFocus, view } from "./dom";
import { bytes, duration, frameKey, percent, whereKey, whereLabel, whereOf } from "./labels";
import { type Excerpt, frameAt, framesOf, LIBRARY, originAt, page, views, type Where } from "./run";
import { onSelect, selectedLines, toggle } from "./selection";

const WORTH_A_ROW = 0.01;
const MOST_LIBRARY_LINES = 5;

interface Cost {
  where: Where;
  gpuNs: number;
  idleNs: number;
  bytes: number;
  within: Map<string, Cost>; // The lines of the libraries that it calls.
}

function costAt(costs: Map<string, Cost>, where: Where): Cost {
  const key = whereKey(where);
  const cost = costs.get(key) ?? { where, gpuNs: 0, idleNs: 0, bytes: 0, within: new Map() };
  costs.set(key, cost);
  return cost;
}

function costsByLine(): Map<string, Cost> {
  const costs = new Map<string, Cost>();
  for (const sample of views.samples) {
    const [stack, line] = originAt(sample.origin);
    if (!line) continue;
    const cost = costAt(costs, whereOf(line));
    const frames = framesOf(stack);
    const called = frames.slice(frames.map(frameKey).lastIndexOf(frameKey(line)) + 1);
    const library = called.findLast((frame) => frameAt(frame)[4] === LIBRARY);
    for (const one of library ? [cost, costAt(cost.within, whereOf(library))] : [cost]) {
      one[sample.kernel ? "gpuNs" : "idleNs"] += sample.ns;
    }
  }
  for (const holder of page.at_peak) {
    if (holder.where) costAt(costs, holder.where).bytes += holder.bytes;
  }
  for (const { where } of page.findings) {
    if (where) costAt(costs, where);
  }
  return costs;
}

const peakBytes = page.at_peak.reduce((sum, holder) => sum + holder.bytes, 0);
const timeShare = (cost: Cost): number => (cost.gpuNs + cost.idleNs) / (views.steady_ns || 1);
const weightOf = (cost: Cost): number => timeShare(cost) + cost.bytes / (peakBytes || 1) / 2;

function bar(kind: string, share: number, text: string, tip: string): HTMLElement {
  const cell = html("span", { class: `cost ${kind}` });
  if (share >= 0.001) {
    const fill = html("i");
    fill.style.width = `${100 * Math.min(1, share)}%`;
    cell.append(fill, html("b", { title: tip }, text));
  }
  return cell;
}

function lineRow(key: string, number: string, text: string, cost?: Cost): HTMLElement {
  const row = cost ? button("", () => toggle({ kind: "line", key })) : html("div");
  const { gpuNs = 0, idleNs = 0, bytes: held = 0 } = cost ?? {};
  const [gpu, idle] = [gpuNs / views.steady_ns, idleNs / views.steady_ns];
  row.className = "line";
  row.dataset.line = key;
  row.append(
    bar("gpu", gpu, percent(gpu), `${duration(gpuNs)} on the GPU`),
    bar("idle", idle, percent(idle), `${duration(idleNs)} of idle time`),
    bar("held", held / peakBytes, bytes(held), "Held at the peak"),
    html("span", { class: "number" }, number),
    html("code", {}, text),
  );
  page.findings.forEach((finding, at) => {
    if (finding.where && whereKey(finding.where) === key) {
      const tag = html(
        "span",
        { class: "tag" },
        html("i", { class: "key", "data-cause": finding.cause }),
      );
      tag.append(`${at + 1}. ${finding.cause}`);
      row.lastElementChild?.append(tag);
    }
  });
  return row;
}

function rowsOf(key: string, number: string, text: string, cost?: Cost): HTMLElement[] {
  const within = [...(cost?.within ?? [])]
    .filter(([, one]) => timeShare(one) >= 2 * WORTH_A_ROW)
    .sort((a, b) => timeShare(b[1]) - timeShare(a[1]))
    .slice(0, MOST_LIBRARY_LINES)
    .map(([own, one]) => lineRow(own, "", `→ ${whereLabel(one.where)}`, one));
  for (const row of within) row.classList.add("within");
  return [lineRow(key, number, text, cost), ...within];
}

function listing(title: string, rows: HTMLElement[]): HTMLElement {
  const headings = ["GPU", "Idle", "Memory", ""].map((text) => html("span", {}, text));
  const head = html("div", { class: "line head" }, ...headings, html("b", {}, title));
  return html("div", { class: "listing" }, head, ...rows);
}

function excerptListing(excerpt: Excerpt, costs: Map<string, Cost>): HTMLElement {
  const rows = excerpt.lines.flatMap((text, at) => {
    const line = excerpt.first_line + at;
    const key = whereKey({ ...excerpt, line });
    const cost = costs.get(key);
    costs.delete(key);
    return rowsOf(key, String(line), text, cost);
  });
  return listing(`${excerpt.function} in ${excerpt.file}`, rows);
}

export function sourceView(): HTMLElement | string {
  const costs = costsByLine();
  const listings = page.source.excerpts.map((excerpt) => excerptListing(excerpt, costs));
  const isBlamed = (key: string): boolean =>
    page.findings.some(({ where }) => where && whereKey(where) === key);
  const others = [...costs]
    .filter(([key, cost]) => weightOf(cost) >= WORTH_A_ROW || isBlamed(key))
    .sort((a, b) => weightOf(b[1]) - weightOf(a[1]))
    .flatMap(([key, cost]) => rowsOf(key, "", whereLabel(cost.where), cost));
  if (others.length) listings.push(listing(listings.length ? "Other lines" : "Lines", others));
  if (!listings.length) return `Source: ${page.remedies.stacks}`;

  const body = html("div", { class: "listings" }, ...listings);
  offerFocus(body, "button");
  roveFocus(body, "button");
  onSelect(() => {
    const lines = selectedLines();
    for (const row of body.querySelectorAll<HTMLElement>("[data-line]")) {
      row.classList.toggle("selected", lines.has(row.dataset.line ?? ""));
    }
  });
  return view(
    "source",
    "Source",
    "Shares of the steady part, and memory at its peak. The backward pass counts for the forward line.",
    remark(
      page.source.remark ?? "",
      views.has_lines ? "" : "This capture has only the first line of each function.",
    ),
    body,
  );
}
