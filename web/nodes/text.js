// Keeps a node's report, notice or error on it after the run. It is only ever set as text.

import { api } from "../../../scripts/api.js";
import { after, promptNodes, unsaved } from "./graph.js";

const NAME = "diffbody_text";
const REPORT = "DiffBodyMeasure";
const LINE_PX = 16;
const PADDING_PX = 8;
const MARGIN_PX = 10;
const LETTER_PX = 6.5;
const MOST_LINES = 6; // of a notice; more of them scroll
const REPORT_LINES = 14;
const ERROR_LINES = 10;
const HOSTS_TEXT = "$$node-text-preview";

const nodes = new WeakSet();

export function keepText(node) {
  nodes.add(node);
  after(node, "onExecuted", (output) => {
    // Some frontends keep what the node said while it ran, which would now stand there twice.
    const passing = output?.text && node.widgets?.find(({ name }) => name === HOSTS_TEXT);
    if (passing) node.removeWidget(passing);
    show(node, output?.text);
  });
  show(node);
}

/** The host shows an error's words only among its logs. They stay until the next run starts. */
export function showErrors() {
  let failed = null;
  api.addEventListener("execution_start", () => {
    if (failed?.graph) show(failed);
    failed = null;
  });
  api.addEventListener("execution_error", ({ detail }) => {
    const [, node] = [...promptNodes()].find(([id]) => id === String(detail.node_id)) ?? [];
    if (!nodes.has(node) || node.comfyClass !== detail.node_type) return;
    failed = node;
    show(node, [detail.exception_message.trim()], true);
  });
}

/** The host builds the nodes anew on an undo or a change of tabs. */
export function restoreTexts(outputs) {
  for (const [, node] of promptNodes()) {
    const key = node.graph.isRootGraph ? node.id : `${node.graph.id}:${node.id}`;
    if (nodes.has(node)) show(node, outputs[key]?.text);
  }
}

function show(node, items = [], isError = false) {
  const isReport = node.comfyClass === REPORT;
  const text = isReport ? items.join("\n\n") || "Run to measure." : [...new Set(items)].join("\n");
  let widget = node.widgets?.find(({ name }) => name === NAME);
  if (!widget && !text) return;
  const rows = (line) => Math.ceil((line.length * LETTER_PX) / (node.size[0] - 4 * MARGIN_PX));
  const needed = text.split("\n").reduce((sum, line) => sum + rows(line), 0);
  const lines = isReport ? REPORT_LINES : Math.min(needed, isError ? ERROR_LINES : MOST_LINES);

  // Room that the node has to spare is used first, and room that the text took is given back.
  const [width, height] = node.size;
  const own = widget && height === widget.heights.with ? widget.heights.without : height;
  if (text) {
    widget ??= addText(node);
    widget.element.style.minHeight = `${lines * LINE_PX + 2 * PADDING_PX}px`;
    const box = widget.element.firstChild;
    box.replaceChildren(...text.split("`").map((part, index) => (index % 2 ? bold(part) : part)));
    box.role = isError ? "alert" : null;
    box.style.boxShadow = isError ? "inset 0 0 0 2px #e5484d" : "";
  } else {
    node.removeWidget(widget);
  }
  node.setSize([width, Math.max(own, node.computeSize()[1])]);
  widget.heights = { with: node.size[1], without: own };
  node.setDirtyCanvas(true, true);
}

/** A message names a widget in backticks. */
function bold(text) {
  return Object.assign(document.createElement("b"), { textContent: text });
}

function addText(node) {
  const box = document.createElement("div");
  box.style.position = "relative";
  const text = box.appendChild(document.createElement("div"));
  text.className = "diffbody-text";
  text.tabIndex = 0;
  text.dataset.captureWheel = "true";
  text.style.cssText = `
    position: absolute; inset: 0; overflow: auto; padding: ${PADDING_PX}px; border-radius: 6px;
    font: 12px/${LINE_PX}px Inter, sans-serif; white-space: pre-wrap; user-select: text;
    cursor: text; color: var(--input-text); background: var(--comfy-input-bg)`;
  const getMinHeight = () => (parseFloat(box.style.minHeight) || 0) + 2 * MARGIN_PX;
  // Room to spare goes to a report, or else to the node's picture.
  const getMaxHeight = node.comfyClass === REPORT ? undefined : getMinHeight;
  const layout = { margin: MARGIN_PX, getMinHeight, getMaxHeight };
  return unsaved(node.addDOMWidget(NAME, NAME, box, layout));
}
