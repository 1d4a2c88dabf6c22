// Every element is made here, from text and never from markup.

type Child = Node | string;
type Attributes = Record<string, string | number>;

function fill<T extends Element>(made: T, attributes: Attributes, children: Child[]): T {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

export function html<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(
  label: Child,
  press: () => void,
  attributes: Attributes = {},
): HTMLButtonElement {
  const made = html("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", press);
  return made;
}

/** Buttons of which one is pressed. */
export function choice<T extends string>(
  name: string,
  labels: T[],
  choose: (label: T) => void,
  pressed = labels[0],
): HTMLElement {
  const buttons = labels.map((label, at) =>
    button(
      label,
      () => {
        for (const one of buttons) one.ariaPressed = String(one === buttons[at]);
        choose(label);
      },
      { "aria-pressed": String(label === pressed) },
    ),
  );
  return html("span", { class: "choice", role: "group", "aria-label": name }, ...buttons);
}

export function view(id: string, title: string, note: string, ...children: Child[]): HTMLElement {
  const heading = html("div", { class: "heading" }, html("h2", {}, title));
  heading.append(html("p", { class: "legend" }, note));
  return html(
    "section",
    { id, class: "view" },
    heading,
    html("div", { class: "card" }, ...children),
  );
}

export const remark = (...sentences: string[]): HTMLElement =>
  html("p", { class: "quiet remark" }, sentences.filter(Boolean).join(" "));

export function whenResized(element: Element, draw: (width: number) => void): void {
  let drawn = 0;
  new ResizeObserver(() => {
    if (element.clientWidth === drawn) return;
    drawn = element.clientWidth;
    // Drawing may change its height, which the observer must not hear of in the same frame.
    requestAnimationFrame(() => draw(drawn));
  }).observe(element);
}

/** Tab enters the group once, and the arrow keys move among its items. */
export function roveFocus(group: Element, items: string): void {
  group.addEventListener("keydown", (event) => {
    const steps: Record<string, number> = {
      ArrowRight: 1,
      ArrowDown: 1,
      ArrowLeft: -1,
      ArrowUp: -1,
    };
    const all = [...group.querySelectorAll<HTMLElement | SVGElement>(items)];
    const at = all.indexOf(document.activeElement as HTMLElement);
    const step = steps[(event as KeyboardEvent).key];
    const next = step && at >= 0 ? all[at + step] : undefined;
    if (!next) return;
    for (const one of all) one.tabIndex = one === next ? 0 : -1;
    next.focus();
    event.preventDefault();
  });
}

export function offerFocus(group: Element, items: string): void {
  group.querySelectorAll<HTMLElement | SVGElement>(items).forEach((one, at) => {
    one.tabIndex = at === 0 ? 0 : -1;
  });
}
