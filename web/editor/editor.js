// The editor's state, and the pointer, wheel, keys and buttons that change it.

import { Drag, HANDLES } from "./drag.js";
import { History } from "./history.js";
import { Puppet } from "./puppet.js";
import { NO_POSE, Rig } from "./rig.js";
import { clamp, loadThree, vector } from "./three.js";
import { FrontView, SideView } from "./views.js";

const NUDGE_M = 0.01;
const WHEEL_STEP_M = 0.025;
const WHEEL_PAUSE_MS = 700; // after which the next turn of the wheel is another step to undo
const MOST_DEPTH_M = 1;
const NUDGES = {
  ArrowLeft: [-1, 0, 0],
  ArrowRight: [1, 0, 0],
  ArrowUp: [0, -1, 0],
  ArrowDown: [0, 1, 0],
  PageUp: [0, 0, 1],
  PageDown: [0, 0, -1],
};

export class Editor {
  selected = HANDLES.find(({ joint }) => joint === "left_wrist");
  hovered = null;
  /** The gesture under way: its `drag`, and the `target` that the handle is wanted at. */
  #gesture = null;
  #wheelTimer;
  #frame = 0;
  /** The finished picture, and the pose that it shows. */
  #render = null;
  #drawnPose = null;

  static async load(page, scene) {
    await loadThree();
    const rig = new Rig(scene.rig);
    return new Editor(page, scene, rig, await Puppet.load(rig, scene));
  }

  constructor(page, scene, rig, puppet) {
    // A `dragged_pose` that cannot be read is a step of the history, which any change replaces.
    const history = new History(scene.fault ? { ...NO_POSE, fault: scene.fault } : scene.pose);
    Object.assign(this, { page, scene, rig, puppet, history });
    this.$ = (id) => page.getElementById(id);
    this.front = new FrontView(this.$("front"), rig, scene);
    this.side = new SideView(this.$("side"), rig);
    this.$("photo").src = scene.photo.url;
    this.$("ground").src = scene.ground.url;
    this.#listenToControls();
    this.#listenToPointer(this.front, () => HANDLES);
    this.#listenToPointer(this.side, () => [this.selected]);
    this.front.element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    page.addEventListener("keydown", (event) => this.#key(event));
    page.defaultView.addEventListener("resize", () => this.#fit());
    this.front.fit(this.skeleton);
    this.#draw();
  }

  get skeleton() {
    return this.rig.posed(this.history.pose);
  }

  get text() {
    return this.rig.text(this.history.pose);
  }

  get changed() {
    const { rig, scene, history } = this;
    return scene.fault ? !history.pose.fault : this.text !== rig.text(scene.pose);
  }

  /** Takes back the drag that is under way, and tells whether there was one. */
  dropDrag() {
    if (!this.#gesture?.held) return false;
    this.history.forget(this.#gesture);
    this.#end();
    return true;
  }

  showRender(text, { url, box }) {
    this.#render = { text, box };
    this.$("rendered").src = url;
    this.$("original").ariaPressed = false;
    this.#redraw();
  }

  dispose() {
    cancelAnimationFrame(this.#frame);
    clearTimeout(this.#wheelTimer);
    this.front.dispose();
    this.side.dispose();
  }

  #listenToControls() {
    const { $, rig, history, scene } = this;
    const on = (id, kind, action) =>
      $(id).addEventListener(kind, ({ target }) => {
        action(target);
        this.#redraw();
      });
    on("undo", "click", () => history.undo());
    on("redo", "click", () => history.redo());
    on("reset", "click", () => history.set(NO_POSE));
    on("mirror", "click", () => history.set(rig.mirrored(history.pose)));
    on("fit", "click", () => this.#fit());
    on("original", "click", (button) => (button.ariaPressed = button.ariaPressed !== "true"));

    for (const name in scene.presets) {
      const words = name.replace(/^(.)_/, "$1-").replaceAll("_", " ");
      $("presets").add(new Option(words[0].toUpperCase() + words.slice(1), name));
    }
    on("presets", "change", (menu) => {
      history.set(rig.tidied(scene.presets[menu.value]));
      menu.value = "";
    });
    for (const { label, joint } of HANDLES) $("joint").add(new Option(label, joint));
    on("joint", "change", (menu) => (this.selected = HANDLES[menu.selectedIndex]));
    on("depth", "input", (slider) => {
      if (!this.#gesture?.held) this.#gesture = { ...this.#begin(this.selected, true), held: true };
      this.#moveToDepth(rig.points[0].z + slider.valueAsNumber / 100);
    });
    on("depth", "change", () => this.#end());
    // The slider keeps the arrow keys only for those who came to it by keyboard.
    on("depth", "pointerup", () => {
      this.#end();
      this.front.element.focus();
    });
  }

  #listenToPointer(view, handles) {
    const { element } = view;
    let follow = null;
    element.addEventListener("pointerdown", (event) => {
      if (!event.isPrimary || event.button === 2) return;
      const from = view.placeOf(event);
      const handle = event.button === 0 && view.handleAt(from, this.skeleton, handles());
      if (!handle && view.fromSide) return;
      element.setPointerCapture(event.pointerId);
      follow = handle ? this.#grip(view, handle, from) : this.#pan(from);
      this.#redraw();
    });
    element.addEventListener("pointermove", (event) => {
      const place = view.placeOf(event);
      const hovered = follow ? this.hovered : view.handleAt(place, this.skeleton, handles());
      if (!follow && hovered === this.hovered) return;
      this.hovered = hovered;
      follow?.(place, event.shiftKey);
      this.#redraw();
    });
    element.addEventListener("pointerleave", () => {
      this.hovered = null;
      this.#redraw();
    });
    element.addEventListener("lostpointercapture", () => {
      follow = null;
      this.#end();
    });
  }

  #grip(view, handle, from) {
    const gesture = (this.#gesture = { ...this.#begin(handle, view.fromSide), held: true });
    const at = view.project(gesture.target);
    return (place, other) => {
      if (gesture !== this.#gesture) return;
      const wanted = place.map((value, axis) => value + at[axis] - from[axis]);
      this.#move(view.unproject(wanted, gesture.target), { other, depthFirst: view.fromSide });
    };
  }

  #pan(from) {
    const { corner } = this.front;
    return (place) => (this.front.corner = corner.map((at, i) => at + place[i] - from[i]));
  }

  #wheel(event) {
    event.preventDefault();
    const place = this.front.placeOf(event);
    const pixels = (event.deltaY || event.deltaX) * (event.deltaMode ? 30 : 1);
    const notches = clamp(pixels / 100, -1, 1);
    const handle = !event.ctrlKey && (this.#gesture?.drag.handle ?? this.hovered);
    if (handle) {
      const gesture = (this.#gesture ??= this.#begin(handle, true));
      this.#moveToDepth(gesture.target.z - notches * WHEEL_STEP_M);
      clearTimeout(this.#wheelTimer);
      const end = () => this.#gesture === gesture && !gesture.held && this.#end();
      this.#wheelTimer = setTimeout(end, WHEEL_PAUSE_MS);
    } else {
      this.front.zoomAbout(place, 1.2 ** -notches);
    }
    this.#redraw();
  }

  #key(event) {
    const key = event.key.toLowerCase();
    // A closed list leaves the arrows to the joint. Space, or Alt and an arrow, opens it.
    const nudge = !event.altKey && !event.target.matches("input") && NUDGES[event.key];
    if ((event.ctrlKey || event.metaKey) && (key === "z" || key === "y")) {
      this.#end();
      if (key === "y" || event.shiftKey) this.history.redo();
      else this.history.undo();
    } else if (nudge && !this.#gesture?.held) {
      const depthFirst = nudge[2] !== 0;
      this.#gesture = this.#begin(this.selected, depthFirst);
      const step = vector(...nudge).multiplyScalar(NUDGE_M * (event.shiftKey ? 5 : 1));
      this.#move(step.add(this.#gesture.target), { depthFirst });
      this.#end();
    } else {
      return;
    }
    event.preventDefault();
  }

  #begin(handle, inDepth) {
    this.selected = handle;
    this.$("original").ariaPressed = false;
    const surface = handle.avoidsBody ? this.puppet.surface(this.skeleton) : [];
    const drag = new Drag(this.rig, this.history.pose, handle, surface);
    return { drag, target: (inDepth ? drag.start : drag.wanted).clone() };
  }

  #move(target, options) {
    const gesture = Object.assign(this.#gesture, { target });
    this.history.set(gesture.drag.poseAt(target, options), gesture);
  }

  /** Moves the target along its ray, so that it stays where it is in the picture. */
  #moveToDepth(z) {
    const [{ target }, { z: hips }] = [this.#gesture, this.rig.points[0]];
    const depth = clamp(z, Math.max(hips - MOST_DEPTH_M, hips / 2), hips + MOST_DEPTH_M);
    this.#move(target.clone().multiplyScalar(depth / target.z), { depthFirst: true });
  }

  #end() {
    this.#gesture = null;
    this.#redraw();
  }

  #fit() {
    this.front.fit(this.skeleton);
    this.#redraw();
  }

  #redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#draw();
    });
  }

  #draw() {
    const { $, rig, front, scene, skeleton, history, selected, hovered } = this;
    if (history.pose !== this.#drawnPose) $("original").ariaPressed = false;
    this.#drawnPose = history.pose;
    const rendered = this.#render?.text === this.text;
    const original = $("original").ariaPressed === "true" || (!front.renderer && !rendered);
    front.element.dataset.shows = original ? "photo" : rendered ? "rendered" : "preview";
    front.lay($("photo"), scene.photo.box);
    front.lay($("ground"), scene.ground.box);
    front.lay($("edge"), rendered ? this.#render.box : scene.canvas);
    if (rendered) front.lay($("rendered"), this.#render.box);
    this.puppet.pose(skeleton);
    for (const view of [front, this.side]) {
      view.drawPuppet(this.puppet);
      view.drawSkeleton(skeleton, selected, hovered);
    }

    this.page.body.classList.toggle("gripping", Boolean(hovered));
    $("caption").textContent =
      hovered?.label ??
      (original ? "Original" : rendered ? "Rendered" : "Preview") +
        (front.renderer ? "" : ". The live preview needs WebGL: press Render to see the pose.");
    $("undo").disabled = !history.canUndo;
    $("redo").disabled = !history.canRedo;
    $("reset").disabled = !this.text && !history.pose.fault;
    $("fault").textContent = history.pose.fault
      ? `${history.pose.fault}\nReset empties it, and a new pose replaces it.`
      : "";
    $("joint").value = selected.joint;
    const behind = Math.round(
      100 * (skeleton.points[rig.joint(selected.joint)].z - rig.points[0].z),
    );
    if (!this.#gesture || this.page.activeElement !== $("depth")) $("depth").value = behind;
    $("depth-text").value = `${Math.abs(behind)} cm ${behind > 0 ? "behind" : "in front"}`;
  }
}
