// The editor's window. Its page is in a frame, so that the host's keys and styles stay out of it.

import { Editor } from "./editor.js";

// The page's colours, and the host's that they follow.
const THEME = { text: "--input-text", panel: "--comfy-menu-bg", field: "--comfy-input-bg" };
const FITTING = "Preparing the figure. The first run on a photo also fits the body.";
const WAITING = "Waiting for the run that is under way.";

/**
 * @param source `puppet(job)` and `render(text, job)`, which ask the host.
 * @returns null if cancelled, or else `run`, and the pose's `text` if it has changed.
 */
export async function openEditor(source) {
  const { dialog, page } = await openWindow();
  const $ = (id) => page.getElementById(id);
  const closing = new AbortController();
  let editor = null;
  let answer;

  const tell = (text, state = "") => {
    if (closing.signal.aborted) return;
    $("status").textContent = text;
    page.body.dataset.state = state;
  };
  const ask = async (doing, work) => {
    const onQueued = (waits) => tell(waits ? WAITING : doing, "busy");
    onQueued(false);
    try {
      await work({ signal: closing.signal, onQueued });
      tell("");
    } catch (error) {
      tell(error.message, "failed");
    }
  };
  const keep = (run) => ({ run, text: editor?.changed ? editor.text : undefined });
  const close = (result) => {
    answer = result;
    dialog.close();
  };

  $("cancel").onclick = () => close(null);
  $("save").onclick = () => close(keep(false));
  $("run").onclick = () => close(keep(true));
  page.addEventListener("keydown", ({ key, repeat }) => {
    if (key === "Escape" && !repeat && !editor?.dropDrag()) dialog.close();
  });
  $("render").onclick = async () => {
    const { text } = editor;
    $("render").disabled = true;
    await ask("Rendering.", async (job) => editor.showRender(text, await source.render(text, job)));
    $("render").disabled = false;
  };
  ask(FITTING, async (job) => {
    const scene = await source.puppet(job);
    if (closing.signal.aborted) return;
    editor = await Editor.load(page, scene);
    page.body.classList.add("ready");
    for (const part of page.querySelectorAll("[inert]")) part.inert = false;
  });

  if (dialog.open) await new Promise((resolve) => dialog.addEventListener("close", resolve));
  // Only Cancel throws work away: Escape is too easy to press.
  if (answer === undefined) answer = keep(false);
  closing.abort();
  editor?.dispose();
  dialog.remove();
  return answer;
}

async function openWindow() {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = "Pose editor";
  dialog.style.cssText = `
    width: min(1400px, 94vw); height: 94vh; max-width: none; max-height: none; margin: auto;
    padding: 0; overflow: hidden; border: 1px solid #8885; border-radius: 12px;
    background: var(--comfy-menu-bg); box-shadow: 0 0 0 100vmax #000a`;
  const frame = document.createElement("iframe");
  frame.title = "Pose editor";
  frame.style.cssText = "display: block; width: 100%; height: 100%; border: 0";
  // The host lets browsers keep an .html file, and an old one would not match these scripts.
  frame.src = new URL(`editor.html?${Date.now()}`, import.meta.url);
  const loaded = new Promise((resolve) => frame.addEventListener("load", resolve));
  dialog.append(frame);
  dialog.showModal();
  await loaded;

  const [page, theme] = [frame.contentDocument, getComputedStyle(document.body)];
  for (const [ours, theirs] of Object.entries(THEME)) {
    page.body.style.setProperty(`--${ours}`, theme.getPropertyValue(theirs));
  }
  frame.contentWindow.focus();
  return { dialog, page };
}
