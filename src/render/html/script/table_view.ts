// Tables that open from a module or a line to its operators, and from those to their kernels.

import { button, choice, html, remark, view } from "./dom";
import { duration, percent, withoutNamespace } from "./labels";
import { originAt, page, views } from "./run";
import { isCurrent, isSelected, onSelect, selected, toggle } from "./selection";
import {
  along,
  byKernel,
  byLine,
  byModule,
  byOperatorInputs,
  type Path,
  sumOf,
  type TreeNode,
  treeOf,
} from "./tree";

const FIRST_ROWS = 12;
const work = views.samples.filter((sample) => sample.kernel > 0);
const facts = new Map(page.kernel_facts);

function shareOfLimit({ samples, ns }: TreeNode): number {
  const known = samples.filter((sample) => sample.limit_ns > 0);
  const knownNs = sumOf(known, (sample) => sample.ns);
  return knownNs >= 0.9 * ns ? sumOf(known, (sample) => sample.limit_ns) / knownNs : 0;
}

const launches = (node: TreeNode): number => sumOf(node.samples, (sample) => sample.launches);
const hasSelected = (node: TreeNode): boolean => node.samples.some(isSelected);

interface Column {
  title: string;
  value: (node: TreeNode) => number;
  text: (value: number) => string;
}

const COLUMNS: Column[] = [
  { title: "GPU time", value: (node) => node.ns, text: duration },
  { title: "Share", value: (node) => node.ns / views.steady_ns, text: percent },
  { title: "Launches", value: launches, text: String },
  { title: "Each", value: (node) => node.ns / launches(node), text: duration },
  { title: "Of its limit", value: shareOfLimit, text: (share) => (share ? percent(share) : "-") },
];

const whyNoRow = (): string =>
  work.some(isSelected)
    ? "The search hides the rows of the selection."
    : "The selection has no row here, since the tables have only GPU time.";

class Table {
  readonly element = html("table", { class: "tree" });
  readonly status = remark();
  private path: Path = byKernel;
  private search = "";
  private root = treeOf([], byKernel);
  private order: Column | null = COLUMNS[0] ?? null; // Null for by name.
  private isReversed = false;
  private readonly open = new Set<TreeNode>();
  private readonly shown = new Map<TreeNode, number>();

  set(path = this.path, search = this.search): void {
    [this.path, this.search] = [path, search];
    const words = withoutNamespace(search.toLowerCase()).split(/\s+/);
    const found = work.filter((sample) => {
      const text = path(sample).map((step) => `${step.label} ${step.detail ?? ""}`.toLowerCase());
      return words.every((word) => text.some((one) => one.includes(word)));
    });
    this.root = treeOf(found, path);
    this.open.clear();
    this.draw();
  }

  draw(): void {
    const focused = this.element.querySelector(":focus")?.getAttribute("data-key");
    const headings = [null, ...COLUMNS].map((column) => this.heading(column));
    const rows = this.rowsOf(this.root, 0, "");
    if (!rows.length)
      rows.push(html("tr", {}, html("td", { colspan: 6 }, "Nothing has that name.")));
    this.element.replaceChildren(
      html("thead", {}, html("tr", {}, ...headings)),
      html("tbody", {}, ...rows),
    );
    this.status.textContent = selected() && !hasSelected(this.root) ? whyNoRow() : "";
    const buttons = [...this.element.querySelectorAll("button")];
    const same = buttons.find((one) => one.dataset.key === focused);
    if (focused) (same ?? buttons.at(-1))?.focus({ preventScroll: true });
  }

  private heading(column: Column | null): HTMLElement {
    const title = column?.title ?? "Name";
    const sort = (): void => {
      this.isReversed = this.order === column && !this.isReversed;
      this.order = column;
      this.draw();
    };
    const cell = html("th", {}, button(title, sort, { "data-key": title }));
    if (this.order === column) {
      cell.ariaSort = this.isReversed === (column === null) ? "descending" : "ascending";
    }
    return cell;
  }

  private rowsOf(parent: TreeNode, depth: number, trail: string): HTMLElement[] {
    const { order } = this;
    const nodes = [...parent.children].sort(([, a], [, b]) =>
      order ? order.value(b) - order.value(a) : a.label.localeCompare(b.label),
    );
    if (this.isReversed) nodes.reverse();
    const count = this.shown.get(parent) ?? FIRST_ROWS;
    // A cause may select most rows, so only the first of them are lifted.
    const lifted = nodes.filter(([, node]) => hasSelected(node)).slice(0, FIRST_ROWS);
    const visible = nodes.filter(
      (entry, at) =>
        at < count ||
        lifted.includes(entry) ||
        (entry[1].selection && isCurrent(entry[1].selection)),
    );
    const rows = visible.flatMap(([key, node]) => [
      this.row(node, depth, trail + key),
      ...(this.open.has(node) ? this.rowsOf(node, depth + 1, trail + key) : []),
    ]);
    if (nodes.length > visible.length) {
      const more = (): void => {
        this.shown.set(parent, 4 * count);
        this.draw();
      };
      const label = button(`${nodes.length - visible.length} more`, more, {
        "data-key": `more${trail}`,
      });
      const cell = html("td", { colspan: 6, class: "more" }, label);
      cell.style.paddingLeft = `${24 + 18 * depth}px`;
      rows.push(html("tr", {}, cell));
    }
    return rows;
  }

  private row(node: TreeNode, depth: number, key: string): HTMLElement {
    const isOpen = this.open.has(node);
    const flip = (): void => {
      this.open[isOpen ? "delete" : "add"](node);
      this.draw();
    };
    const opener = button(isOpen ? "▾" : "▸", flip, {
      class: "opener",
      "aria-expanded": String(isOpen),
      "aria-label": `Parts of ${node.label}`,
      "data-key": `open${key}`,
    });
    opener.style.visibility = node.children.size || node.kind === "kernel" ? "" : "hidden";
    const choose = (): void => (node.selection ? toggle(node.selection) : flip());
    const name = html("div", {}, button(node.label, choose, { "data-key": key }));
    if (node.kind !== "kernel") {
      name.append(" ", html("small", {}, node.detail ?? ""));
    } else if (isOpen) {
      name.append(html("p", { class: "quiet" }, node.detail ?? ""));
      name.append(html("p", { class: "quiet" }, facts.get(node.detail ?? "") ?? ""));
    }
    const first = html("td", {}, html("div", { class: "name" }, opener, name));
    first.style.paddingLeft = `${18 * depth}px`;
    const cells = COLUMNS.map((column) => html("td", {}, column.text(column.value(node))));
    return html("tr", { class: hasSelected(node) ? "selected" : "" }, first, ...cells);
  }
}

export function tableView(): HTMLElement | null {
  if (!work.length) return null;
  const has = (column: 1 | 2 | 3): boolean => work.some((one) => originAt(one.origin)[column]);
  const paths = new Map<string, Path>();
  if (has(3)) paths.set("Modules", along(byModule, byOperatorInputs, byKernel));
  if (has(2)) paths.set("Operators", along(byOperatorInputs, byKernel));
  if (has(1)) paths.set("Lines", along(byLine, byOperatorInputs, byKernel));
  paths.set("Kernels", byKernel);

  const table = new Table();
  const search = html("input", { type: "search", placeholder: "Search", "aria-label": "Search" });
  search.addEventListener("input", () => table.set(undefined, search.value));
  const grouping = choice("Grouping", [...paths.keys()], (label) => table.set(paths.get(label)));
  table.set([...paths.values()][0]);
  onSelect(() => table.draw());
  return view(
    "tables",
    "Tables",
    "Of the steady part. A module's or a line's row has its own GPU time, without the modules or lines that it calls.",
    html("div", { class: "controls" }, grouping, search),
    table.status,
    table.element,
    remark(
      "A limit is what this card needs for that arithmetic or that traffic, whichever takes longer.",
    ),
  );
}
