// The button that opens the pose editor, and the way from the editor back to the node.

import { app } from "../../../scripts/app.js";
import { openEditor } from "../editor/dialog.js";
import { after, unsaved } from "./graph.js";
import { fetchScene } from "./scene.js";

const COMMAND = "DiffBody.OpenPoseEditor";
const openers = new WeakMap();

/** For the extension. A button on the classic canvas cannot take the focus, so keys need these. */
export const editorCommand = {
  commands: [{ id: COMMAND, label: "Open pose editor (DiffBody)", function: openChosen }],
  keybindings: [{ commandId: COMMAND, combo: { key: "p", alt: true } }],
};

/** Of the selected node, or else of the first that has an editor. */
function openChosen() {
  const nodes = app.canvas.graph.nodes.filter((node) => openers.has(node));
  const node = nodes.find(({ selected }) => selected) ?? nodes[0];
  if (node) return void openers.get(node)();
  const detail = "Add Edit Pose and Shape (DiffBody) to this graph first.";
  app.extensionManager.toast.add({ severity: "info", summary: "Pose editor", detail, life: 5000 });
}

export function addEditorButton(node) {
  const stored = node.widgets.find(({ name }) => name === "dragged_pose");
  const button = unsaved(node.addWidget("button", "pose_editor", null, open));
  button.tooltip = "Drag the person's wrists, ankles, hips and head on the photo. Alt+P.";
  openers.set(node, open);

  function relabel() {
    button.label = stored.value ? "Open pose editor (posed)" : "Open pose editor";
  }

  async function open() {
    const answer = await openEditor({
      puppet: (job) => fetchScene(node, "puppet", stored.value, job),
      render: (text, job) => fetchScene(node, "render", text, job),
    });
    if (answer?.text !== undefined) {
      app.canvas.emitBeforeChange();
      stored.value = answer.text;
      stored.callback?.(answer.text);
      app.canvas.emitAfterChange();
      node.setDirtyCanvas(true, true);
    }
    if (answer?.run) app.extensionManager.command.execute("Comfy.QueuePrompt");
  }

  relabel();
  after(stored, "callback", relabel);
  after(node, "onConfigure", relabel);
}
