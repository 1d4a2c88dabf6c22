// Brings the findings that the page already shows to life: to select them, and to copy their fixes.

import { button, html } from "./dom";
import { causeOf, page, views } from "./run";
import { isCurrent, onSelect, toggle } from "./selection";

// A call, an assignment or a variable within a sentence. Brackets may nest twice.
const ARGUMENTS = String.raw`\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)`;
const VALUE = String.raw`(?:"[^"]*"|\w+(?:[.:]\w+)*(?:${ARGUMENTS})?)`;
const NAME = String.raw`@?\.?[A-Za-z_]\w*(?:\.\w+)*`;
const CODE = new RegExp(`(${NAME}(?: ?= ?${VALUE}|(?:${ARGUMENTS}(?:\\.\\w+)*)+))`);

function copyButton(label: Node | string, text: string, from: Node): HTMLElement {
  const made = button(label, async () => {
    try {
      await navigator.clipboard.writeText(text);
      made.classList.add("copied");
      setTimeout(() => made.classList.remove("copied"), 1500);
    } catch {
      // A notebook's frame may not use the clipboard, but its reader may.
      getSelection()?.selectAllChildren(from);
    }
  });
  made.className = "copy";
  made.title = "Copy";
  return made;
}

function offerCopies(fix: Element): void {
  const text = fix.textContent ?? "";
  const parts = text.split(CODE).map((part, at) => {
    const code = html("code", {}, part);
    return at % 2 ? copyButton(code, part, code) : part;
  });
  const sentence = html("span", {}, ...parts);
  fix.replaceChildren(sentence);
  if (parts.length === 1) fix.append(" ", copyButton("Copy", text, sentence));
}

export function enlivenFindings(): void {
  for (const label of document.querySelectorAll("header dt, #findings dt")) {
    if (["Fix", "Cheaper"].includes(label.textContent ?? "") && label.nextElementSibling)
      offerCopies(label.nextElementSibling);
  }
  document.querySelectorAll("#findings .finding").forEach((finding, at) => {
    const { cause, where } = page.findings[at] ?? {};
    if (!where && !views.samples.some((sample) => causeOf(sample.cause) === cause)) return;
    const selection = { kind: "finding", key: String(at + 1) } as const;
    const show = (): void => {
      toggle(selection);
      if (isCurrent(selection)) document.querySelector(".view")?.scrollIntoView();
    };
    const control = button("Show in the views", show, { class: "show" });
    finding.querySelector(".figures")?.append(control);
    onSelect(() => {
      control.ariaPressed = String(isCurrent(selection));
      finding.parentElement?.classList.toggle("selected", isCurrent(selection));
    });
  });
}
