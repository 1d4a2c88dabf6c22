// Lets the findings that the page already shows be selected.

import { button } from "./dom";
import { causeOf, page, views } from "./run";
import { isCurrent, onSelect, toggle } from "./selection";

export function enlivenFindings(): void {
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
