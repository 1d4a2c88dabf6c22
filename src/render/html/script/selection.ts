// The one thing that is selected in every view. The page's address keeps it.

import {
  baseName,
  frameKey,
  moduleParts,
  operatorKey,
  operatorName,
  whereKey,
  withoutNamespace,
} from "./labels";
import { causeOf, type Finding, framesOf, nameOf, originAt, page, views } from "./run";

const KINDS = ["finding", "line", "operator", "module", "kernel", "cause"] as const;

export interface Selection {
  kind: (typeof KINDS)[number];
  key: string;
}

/** A sample, or an event of the timeline. */
export interface Selectable {
  origin: number;
  kernel: number;
  cause: number;
}
type Test = (one: Selectable) => boolean;

function byOrigin(test: (origin: number) => boolean): Test {
  const answers = views.origins.map((_, origin) => test(origin));
  return (one) => answers[one.origin] ?? false;
}

function onLine(key: string): Test {
  const isIt = views.frames.map((_, frame) => frameKey(frame) === key);
  return byOrigin((origin) => {
    const [stack, line] = originAt(origin);
    return [line, ...framesOf(stack)].some((frame) => isIt[frame]);
  });
}

export const modulePath = (path: string): string[] =>
  moduleParts(path).map((part) => part.replace(/ \(.*\)$/, ""));

/** Of a finding on memory: what the largest holder at the peak, or the leak's line, holds. */
export function heldBy({ cause, where }: Finding): { key: string; bytes: number } | null {
  if (cause !== "out-of-memory" && cause !== "memory-leak") return null;
  const holders = page.at_peak.flatMap((one) =>
    one.where ? [{ key: whereKey(one.where), bytes: one.bytes }] : [],
  );
  const key = cause === "memory-leak" && where ? whereKey(where) : (holders[0]?.key ?? "");
  return { key, bytes: holders.reduce((sum, one) => sum + (one.key === key ? one.bytes : 0), 0) };
}

export const selectedFinding = (): Finding | undefined =>
  current?.kind === "finding" ? page.findings[Number(current.key) - 1] : undefined;

// Some causes own stretches of time, which several findings may share. A hang has only its line.
function ofFinding(key: string): Test {
  const finding = page.findings[Number(key) - 1];
  if (!finding) return () => false;
  const cause = views.causes.findIndex(([name]) => name === finding.cause);
  const where = finding.library ?? finding.where;
  const isThere: Test = where ? onLine(whereKey(where)) : () => false;
  if (!views.samples.some((one) => one.cause === cause)) return isThere;
  const isAlone = page.findings.filter((one) => one.cause === finding.cause).length === 1;
  return (one) => one.cause === cause && (isAlone || !where || isThere(one));
}

function testOf({ kind, key }: Selection): Test {
  switch (kind) {
    case "finding":
      return ofFinding(key);
    case "line":
      return onLine(key);
    case "operator": {
      const isIt = views.operators.map((_, at) =>
        [operatorKey(at), operatorName(at)].includes(withoutNamespace(key)),
      );
      return byOrigin((origin) => isIt[originAt(origin)[2]] ?? false);
    }
    case "module":
      return byOrigin((origin) =>
        `${modulePath(nameOf(originAt(origin)[3])).join(".")}.`.startsWith(`${key}.`),
      );
    case "kernel":
      return (one) => one.kernel > 0 && nameOf(one.kernel) === key;
    case "cause":
      return (one) => causeOf(one.cause) === key;
  }
}

let current: Selection | null = null;
let test: Test | null = null;
const listeners: (() => void)[] = [];

export const selected = (): Selection | null => current;
export const isSelected = (one: Selectable): boolean => test?.(one) ?? false;
export const isDimmed = (one: Selectable): boolean => test !== null && !test(one);
export const onSelect = (listener: () => void): void => void listeners.push(listener);

export function labelOf({ kind, key }: Selection): string {
  if (kind === "finding") return page.findings[Number(key) - 1]?.title ?? `Finding ${key}`;
  return kind === "line" ? baseName(key) : key;
}

/** The keys of the user's lines that the selection names, or that most of its time comes from. */
export function selectedLines(): Set<string> {
  const times = new Map<string, number>();
  let total = 0;
  for (const sample of views.samples.filter(isSelected)) {
    const key = frameKey(originAt(sample.origin)[1]);
    times.set(key, (times.get(key) ?? 0) + sample.ns);
    total += sample.ns;
  }
  const lines = new Set([...times].filter(([, ns]) => ns >= 0.05 * total).map(([key]) => key));
  const finding = selectedFinding();
  if (finding?.where) lines.add(whereKey(finding.where));
  if (finding) lines.add(heldBy(finding)?.key ?? "");
  if (current?.kind === "line") lines.add(current.key);
  lines.delete("");
  return lines;
}

function apply(selection: Selection | null): void {
  current = selection;
  const finding = selectedFinding();
  // A finding on memory says nothing of the time.
  test = selection && !(finding && heldBy(finding)) ? testOf(selection) : null;
  for (const listener of listeners) listener();
}

export function select(selection: Selection | null): void {
  apply(selection);
  // A notebook shows the page in a frame that has no address.
  if (location.protocol !== "about:") {
    const address = selection ? new URLSearchParams({ [selection.kind]: selection.key }) : "";
    history.replaceState(null, "", `#${address}`);
  }
}

export const isCurrent = (selection: Selection): boolean =>
  current?.kind === selection.kind && current.key === selection.key;

export const toggle = (selection: Selection): void =>
  select(isCurrent(selection) ? null : selection);

export function followAddress(): void {
  const read = (): void => {
    const address = new URLSearchParams(location.hash.slice(1));
    const kind = KINDS.find((one) => address.get(one));
    apply(kind ? { kind, key: address.get(kind) ?? "" } : null);
  };
  addEventListener("hashchange", read);
  read();
}
