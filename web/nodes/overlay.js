// Fit Body shows people's numbers only for a group. This gives that picture room, and takes it back.

import { after } from "./graph.js";

const HOSTS_PICTURE = "$$canvas-image-preview";

export function fitOverlay(node) {
  after(node, "onExecuted", (output) => {
    const picture = node.widgets.find(({ name }) => name === HOSTS_PICTURE);
    const [width, height] = node.size;
    if (output?.images?.length) {
      if (!picture) node.setSize([width, Math.max(height, node.computeSize()[1] + width)]);
    } else if (picture) {
      // The classic canvas would keep the picture of the run before.
      node.imgs = undefined;
      node.removeWidget(picture);
      node.setSize([width, node.computeSize()[1]]);
    }
  });
}
