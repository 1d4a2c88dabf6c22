// GPU and idle time as a flame graph, with its root at the top.

import { button, choice, html, remark, view } from "./dom";
import { duration, percent } from "./labels";
import { causeOf, originAt, page, type Sample, views } from "./run";
import { isDimmed, onSelect, toggle } from "./selection";
import { along, byKernel, byModulePath, byOperator, byStack, type TreeNode, treeOf } from "./tree";

const ROW_PX = 19;
const LEAST_WIDTH = 0.003;

const PATHS = {
  "By call stack": along(byStack, byOperator, byKernel),
  "By module": along(byModulePath, byOperator, byKernel),
};
const FILTERS = {
  "GPU and idle": () => true,
  GPU: (sample: Sample) => sample.kernel > 0,
  Idle: (sample: Sample) => sample.kernel === 0,
};

interface Box {
  node: TreeNode;
  element: HTMLElement;
  trail: TreeNode[]; // From the root to it.
}

function describe(node: TreeNode): string {
  const share = percent(node.ns / views.steady_ns);
  return `${node.detail || node.label}: ${duration(node.ns)}, ${share} of the steady part`;
}

class FlameGraph {
  readonly element = html("div", { class: "flame" });
  readonly caption = html("p", { class: "caption", "aria-live": "polite" });
  private boxes: Box[] = [];

  constructor() {
    this.element.addEventListener("keydown", (event) => this.onKey(event));
    onSelect(() => this.dim());
  }

  /** The last of the trail fills the width. */
  draw(trail: TreeNode[]): void {
    const hadFocus = this.element.contains(document.activeElement);
    this.boxes = [];
    for (let depth = 1; depth < trail.length; depth++) this.add(trail.slice(0, depth), 0, 1);
    this.addWithChildren(trail, 0, 1);
    this.element.replaceChildren(...this.boxes.map((box) => box.element));
    const rows = Math.max(...this.boxes.map((box) => box.trail.length));
    this.element.style.height = `${rows * ROW_PX}px`;
    this.moveTo(this.boxes[trail.length - 1], hadFocus);
    this.dim();
  }

  private addWithChildren(trail: TreeNode[], left: number, width: number): void {
    const node = this.add(trail, left, width);
    let from = left;
    for (const child of [...node.children.values()].sort((a, b) => b.ns - a.ns)) {
      const own = (width * child.ns) / node.ns;
      if (own >= LEAST_WIDTH) this.addWithChildren([...trail, child], from, own);
      from += own;
    }
  }

  private add(trail: TreeNode[], left: number, width: number): TreeNode {
    const node = trail.at(-1) as TreeNode;
    const press = (): void => (node.selection ? toggle(node.selection) : this.draw(trail));
    const element = button(node.label, press, {
      class: node.kind,
      title: describe(node),
      tabindex: -1,
    });
    if (node.cause !== undefined) element.dataset.cause = causeOf(node.cause);
    element.style.left = `${100 * left}%`;
    element.style.width = `${100 * width}%`;
    element.style.top = `${(trail.length - 1) * ROW_PX}px`;
    element.addEventListener("dblclick", () => this.draw(trail));
    for (const type of ["focus", "pointerenter"]) {
      element.addEventListener(type, () => this.caption.replaceChildren(describe(node)));
    }
    this.boxes.push({ node, element, trail });
    return node;
  }

  private dim(): void {
    for (const { node, element } of this.boxes) {
      element.classList.toggle("dimmed", node.samples.every(isDimmed));
    }
  }

  private moveTo(box: Box | undefined, takesFocus = true): void {
    if (!box) return;
    for (const { element } of this.boxes) element.tabIndex = element === box.element ? 0 : -1;
    if (takesFocus) box.element.focus();
  }

  private onKey(event: KeyboardEvent): void {
    const box = this.boxes.find(({ element }) => element === event.target);
    if (!box) return;
    const row = this.boxes.filter(({ trail }) => trail.length === box.trail.length);
    const actions: Record<string, () => void> = {
      ArrowLeft: () => this.moveTo(row[row.indexOf(box) - 1]),
      ArrowRight: () => this.moveTo(row[row.indexOf(box) + 1]),
      ArrowUp: () => this.moveTo(this.boxes.find(({ node }) => node === box.trail.at(-2))),
      ArrowDown: () => this.moveTo(this.boxes.find(({ trail }) => trail.at(-2) === box.node)),
      "+": () => this.draw(box.trail),
      "-": () => this.draw(box.trail.slice(0, 1)),
    };
    if (actions[event.key]) event.preventDefault();
    actions[event.key]?.();
  }
}

export function flameView(): HTMLElement | string {
  const has = (column: 0 | 2 | 3): boolean =>
    views.samples.some((one) => originAt(one.origin)[column]);
  if (!views.samples.length) return `Flame graph: ${page.remedies.timeline}`;
  const graph = new FlameGraph();
  let path: keyof typeof PATHS = has(0) || !has(3) ? "By call stack" : "By module";
  let filter: keyof typeof FILTERS = "GPU and idle";
  const draw = (): void => graph.draw([treeOf(views.samples.filter(FILTERS[filter]), PATHS[path])]);
  const paths = has(0) && has(3) ? (["By call stack", "By module"] as const) : [path];
  const controls = html(
    "div",
    { class: "controls" },
    choice("Grouping", [...paths], (label) => {
      path = label;
      draw();
    }),
    choice("Time", Object.keys(FILTERS) as (typeof filter)[], (label) => {
      filter = label;
      draw();
    }),
  );
  draw();
  return view(
    "flame",
    "Flame graph",
    "Click to select, and double-click or press + to zoom. The top row zooms out.",
    controls,
    graph.element,
    graph.caption,
    remark("Streams that overlap count twice.", has(0) ? "" : page.remedies.stacks, ...views.notes),
  );
}
