// Asks the host for what the editor shows, by running the nodes up to the edit and no others.

import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { promptNodes } from "./graph.js";

const EDIT = "diffbody_editor_edit";
const SCENE = "diffbody_editor_scene";
const POLL_MS = 150;
const NO_ANSWER =
  "ComfyUI does not answer. Check that it is running, and try again. Save still keeps the pose.";

/**
 * @param part "puppet" or "render".
 * @param text the dragged pose.
 * @param job `signal` gives the job up, and `onQueued` hears whether others run before it.
 */
export async function fetchScene(node, part, text, { signal, onQueued }) {
  const { output, workflow } = await app.graphToPrompt();
  const edit = output[[...promptNodes()].find(([, each]) => each === node)?.[0]];
  if (!edit) throw new Error("This node is muted or bypassed. Turn it on to edit its pose.");
  if (!edit.inputs.avatar) throw new Error("Connect an avatar from Project Texture first.");
  if (Array.isArray(edit.inputs.dragged_pose)) {
    throw new Error("dragged_pose comes from another node. Unlink it to use the editor.");
  }
  const [applied, opening] = part === "puppet" ? ["", text] : [text, ""];
  const { prompt_id: id } = await request("/prompt", {
    // The user's nodes stay in the prompt, or the host would drop their cached results.
    prompt: {
      ...output,
      [EDIT]: { ...edit, inputs: { ...edit.inputs, series: "", dragged_pose: applied } },
      [SCENE]: {
        class_type: "DiffBodyEditorScene",
        inputs: { avatar: [EDIT, 0], part, dragged_pose: opening },
      },
    },
    partial_execution_targets: [SCENE],
    front: true,
    client_id: "diffbody_editor",
    extra_data: { extra_pnginfo: { workflow } },
  });
  // A host that is gone has no queue left to withdraw from.
  signal.addEventListener("abort", () => request("/queue", { delete: [id] }).catch(() => {}));

  for (;;) {
    const { queue_running: running, queue_pending: pending } = await request("/queue");
    const holds = (jobs) => jobs.some((job) => job[1] === id);
    if (!holds(running) && !holds(pending)) break;
    onQueued(holds(pending) && running.length > 0);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  const done = (await request(`/history/${id}`))[id];
  await request("/history", { delete: [id] });
  const scene = done?.outputs[SCENE]?.scene[0];
  if (scene) return JSON.parse(scene);
  const fault = Object.fromEntries(done?.status.messages ?? []).execution_error;
  throw new Error(fault?.exception_message ?? "The run was cancelled.");
}

async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  const post = { method: "POST", headers, body: JSON.stringify(body) };
  let response, answer;
  try {
    response = await api.fetchApi(path, body ? post : {});
    answer = JSON.parse((await response.text()) || "{}"); // a proxy answers with a page
  } catch (cause) {
    throw new Error(NO_ANSWER, { cause });
  }
  if (response.ok) return answer;
  const faults = Object.values(answer.node_errors ?? {}).flatMap(({ class_type, errors }) =>
    errors.map(({ message, details }) => `${class_type}: ${message}: ${details}`),
  );
  throw new Error(faults.join("\n") || answer.error?.message || NO_ANSWER);
}
