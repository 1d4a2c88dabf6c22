// Names what is selected, with its GPU time and its idle time.

import { button, html } from "./dom";
import { bytes, duration, percent } from "./labels";
import { type Sample, views } from "./run";
import {
  heldBy,
  isCurrent,
  isSelected,
  labelOf,
  onSelect,
  type Selection,
  select,
  selected,
  selectedFinding,
} from "./selection";
import { byLine, byModule, sumOf } from "./tree";

const timeOf = (samples: Sample[]): number => sumOf(samples, (sample) => sample.ns);
const timeText = (ns: number): string => `${duration(ns)}, ${percent(ns / views.steady_ns)}`;

// A module or a line selects all that it calls, while its row in a table has only its own time.
function ownWork({ kind }: Selection, work: Sample[]): Sample[] {
  if (kind !== "module" && kind !== "line") return work;
  const path = kind === "module" ? byModule : byLine;
  return work.filter((one) => path(one).some((row) => row.selection && isCurrent(row.selection)));
}

function amountsOf(selection: Selection): string[] {
  const finding = selectedFinding();
  const held = finding && heldBy(finding)?.bytes;
  if (held) return [`${bytes(held)} on its line`];
  const samples = views.samples.filter(isSelected);
  const work = samples.filter((sample) => sample.kernel > 0);
  const own = ownWork(selection, work);
  const idle = samples.filter((sample) => sample.kernel === 0);
  const ownText = own.length < work.length ? ` (own ${duration(timeOf(own))})` : "";
  return [
    work.length ? `GPU ${timeText(timeOf(work))}${ownText}` : "",
    idle.length ? `Idle ${timeText(timeOf(idle))}` : "",
  ].filter(Boolean);
}

export function selectionBar(): HTMLElement {
  const bar = html("span", { id: "selection", role: "status" });
  const clearAndLeave = (): void => {
    select(null);
    document.querySelector<HTMLElement>("#views nav button")?.focus({ preventScroll: true });
  };
  onSelect(() => {
    const selection = selected();
    bar.replaceChildren();
    if (!selection) return;
    const amounts = amountsOf(selection).map((text) => html("small", {}, text));
    bar.append(
      html("span", {}, html("b", {}, labelOf(selection)), ...amounts),
      button("×", clearAndLeave, { "aria-label": "Clear the selection" }),
    );
  });
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") select(null);
  });
  return bar;
}
