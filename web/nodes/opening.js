// The host zooms out until a template is all in view, and a wide one then cannot be read.

import { app } from "../../../scripts/app.js";

const SCALES = [0.62, 1]; // the canvas draws no text below 0.57
const [LEFT_PX, TOP_PX, RIGHT_PX] = [72, 112, 16]; // clear of the host's bars

/** Shows a template from its first group on. What the user then saves keeps their own view. */
export function openReadably() {
  const { extra, groups } = app.rootGraph;
  if (!extra.diffbody_template) return;
  delete extra.diffbody_template;
  const [[left, top], last] = [groups[0].pos, groups.at(-1)];
  const room = app.canvas.canvas.clientWidth - LEFT_PX - RIGHT_PX;
  const fitting = room / (last.pos[0] + last.size[0] - left);
  const scale = Math.min(Math.max(fitting, SCALES[0]), SCALES[1]);
  app.canvas.ds.scale = scale;
  app.canvas.ds.offset = [LEFT_PX / scale - left, TOP_PX / scale - top];
  app.canvas.setDirty(true, true);
}
