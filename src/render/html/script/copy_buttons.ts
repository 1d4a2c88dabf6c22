// A button beside each fix, which copies all of it. A fix names the code to remove as well as the
// code to write, and only the sentence tells which is which.

import { button, html } from "./dom";

function addCopyButton(fix: Element): void {
  const sentence = html("span", {}, ...fix.childNodes);
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(sentence.textContent ?? "");
      control.classList.add("copied");
      setTimeout(() => control.classList.remove("copied"), 1500);
    } catch {
      // A notebook's frame may not use the clipboard, but its reader may.
      getSelection()?.selectAllChildren(sentence);
    }
  };
  const control = button("Copy", copy, { class: "copy" });
  fix.append(sentence, " ", control);
}

export function addCopyButtons(): void {
  for (const label of document.querySelectorAll("header dt, #findings dt")) {
    if (["Fix", "Cheaper"].includes(label.textContent ?? "") && label.nextElementSibling)
      addCopyButton(label.nextElementSibling);
  }
}
