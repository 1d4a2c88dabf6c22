// Adds the views to a page that is complete without them.

import { addCopyButtons } from "./copy_buttons";
import { button, html } from "./dom";
import { enlivenFindings } from "./findings";
import { flameView } from "./flame_view";
import { memoryView } from "./memory_view";
import { rooflineView } from "./roofline_view";
import { followAddress } from "./selection";
import { selectionBar } from "./selection_bar";
import { sourceView } from "./source_view";
import { tableView } from "./table_view";
import { timelineView } from "./timeline_view";

// The printed sections that a view says more than.
const PRINTED: Record<string, string> = {
  source: "#lines",
  timeline: "#step",
  "memory-view": "#memory",
  tables: "#modules, #operators, #kernels",
};

function foldPrinted(shown: HTMLElement[]): HTMLElement[] {
  const printed = shown.flatMap(({ id }) => [
    ...document.querySelectorAll<HTMLElement>(PRINTED[id] ?? "x"),
  ]);
  if (!printed.length) return [];
  const folded = html("div", { hidden: "" }, ...printed);
  const control = button("Sums over the whole capture", () => {
    folded.hidden = !folded.hidden;
    control.ariaExpanded = String(!folded.hidden);
  });
  control.ariaExpanded = "false";
  return [html("section", { class: "controls" }, control), folded];
}

function addViews(): void {
  const made = [sourceView, timelineView, flameView, rooflineView, memoryView, tableView].map(
    (make) => make(),
  );
  const shown = made.filter((one) => one instanceof HTMLElement);
  const missing = made.filter((one) => typeof one === "string").map((text) => html("li", {}, text));
  const links = shown.map((one) =>
    button(one.querySelector("h2")?.textContent ?? "", () => one.scrollIntoView()),
  );
  const all = html("div", { id: "views" });
  if (shown.length) {
    all.append(
      html("nav", { "aria-label": "Views" }, html("span", {}, ...links), selectionBar()),
      ...shown,
    );
  }
  if (missing.length) {
    const card = html(
      "div",
      { class: "card" },
      html("h3", {}, "Views that this capture cannot fill"),
    );
    card.append(html("ul", {}, ...missing));
    all.append(html("section", { id: "missing" }, card));
  }
  all.append(...foldPrinted(shown));
  (document.querySelector("#findings") ?? document.querySelector("header"))?.after(all);
  addCopyButtons();
  if (shown.length) enlivenFindings();
  followAddress();
}

// The answer is painted first.
requestAnimationFrame(() => setTimeout(addViews));
