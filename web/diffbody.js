// The pack's one extension. ComfyUI imports the other .js files too, but they only export.

import { app } from "../../scripts/app.js";
import { addEditorButton, editorCommand } from "./nodes/editor_button.js";
import { foldAdvanced } from "./nodes/folding.js";
import { openReadably } from "./nodes/opening.js";
import { fitOverlay } from "./nodes/overlay.js";
import { keepText, restoreTexts, showErrors } from "./nodes/text.js";

app.registerExtension({
  name: "DiffBody",
  ...editorCommand,
  setup: showErrors,
  afterConfigureGraph: openReadably,
  onNodeOutputsUpdated: restoreTexts,
  nodeCreated(node) {
    if (node.constructor.nodeData?.category !== "DiffBody") return;
    if (node.comfyClass === "DiffBodyEditPoseShape") addEditorButton(node);
    foldAdvanced(node);
    keepText(node);
    if (node.comfyClass === "DiffBodyFitSMPLX") fitOverlay(node);
  },
});
