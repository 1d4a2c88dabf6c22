// The samples summed along a path, for the flame graph and the tables.

import {
  frameKey,
  frameLabel,
  moduleParts,
  operatorInputs,
  operatorKey,
  operatorName,
} from "./labels";
import { causeOf, frameAt, framesOf, nameOf, originAt, type Sample, USER } from "./run";
import { modulePath, type Selection } from "./selection";

export interface Step {
  kind: "user" | "library" | "module" | "operator" | "kernel" | "idle" | "unknown";
  label: string;
  detail?: string;
  cause?: number;
  selection?: Selection;
}

export interface TreeNode extends Step {
  ns: number;
  samples: Sample[];
  children: Map<string, TreeNode>;
}

export type Path = (sample: Sample) => Step[];

export function treeOf(samples: Sample[], path: Path): TreeNode {
  const root: TreeNode = { kind: "unknown", label: "All", ns: 0, samples, children: new Map() };
  for (const sample of samples) {
    let node = root;
    root.ns += sample.ns;
    for (const step of path(sample)) {
      const key = `${step.kind} ${step.selection?.key} ${step.label} ${step.detail}`;
      const child: TreeNode = node.children.get(key) ?? {
        ...step,
        ns: 0,
        samples: [],
        children: new Map(),
      };
      node.children.set(key, child);
      child.ns += sample.ns;
      child.samples.push(sample);
      node = child;
    }
  }
  return root;
}

function frameStep(frame: number): Step {
  const key = frameKey(frame);
  const step: Step = {
    kind: frameAt(frame)[4] === USER ? "user" : "library",
    label: frameLabel(frame),
  };
  return key ? { ...step, selection: { kind: "line", key } } : step;
}

export const byStack: Path = (sample) => {
  const frames = framesOf(originAt(sample.origin)[0]);
  return frames.length ? frames.map(frameStep) : [{ kind: "unknown", label: "No known line" }];
};

export const byLine: Path = (sample) => {
  const line = originAt(sample.origin)[1];
  return [line ? frameStep(line) : { kind: "unknown", label: "No known line" }];
};

export const byModulePath: Path = (sample) => {
  const path = nameOf(originAt(sample.origin)[3]);
  if (!path) return [{ kind: "unknown", label: "No module" }];
  return modulePath(path).map((label, at, parts) => ({
    kind: "module",
    label,
    selection: { kind: "module", key: parts.slice(0, at + 1).join(".") },
  }));
};

export const byModule: Path = (sample) => {
  const path = nameOf(originAt(sample.origin)[3]);
  if (!path) return [{ kind: "unknown", label: "No module" }];
  const parts = moduleParts(path);
  const selection: Selection = { kind: "module", key: modulePath(path).join(".") };
  const [label, detail] = [parts.slice(-2).join("."), parts.slice(0, -2).join(".")];
  return [{ kind: "module", label, detail, selection }];
};

export const byOperator: Path = (sample) => {
  const row = originAt(sample.origin)[2];
  const selection: Selection = { kind: "operator", key: operatorName(row) };
  return row ? [{ kind: "operator", label: selection.key, selection }] : [];
};

export const byOperatorInputs: Path = (sample) => {
  const row = originAt(sample.origin)[2];
  const selection: Selection = { kind: "operator", key: operatorKey(row) };
  const [label, detail] = [operatorName(row), operatorInputs(row)];
  return row ? [{ kind: "operator", label, detail, selection }] : [];
};

export const byKernel: Path = ({ kernel, cause }) => {
  if (kernel === 0) {
    const key = causeOf(cause);
    return [{ kind: "idle", label: `idle: ${key}`, cause, selection: { kind: "cause", key } }];
  }
  const [label, detail] = [nameOf(kernel), nameOf(kernel + 1)];
  return [{ kind: "kernel", label, detail, cause, selection: { kind: "kernel", key: label } }];
};

export const along =
  (...paths: Path[]): Path =>
  (sample) =>
    paths.flatMap((path) => path(sample));

export const sumOf = (samples: Sample[], value: (sample: Sample) => number): number =>
  samples.reduce((sum, sample) => sum + value(sample), 0);
