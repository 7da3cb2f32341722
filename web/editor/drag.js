// From where a handle is dragged to a pose. Bones only ever turn, so they keep their lengths.

import { Limb, withinRange } from "./joints.js";
import { clamp, minus, shortestTurn, vector } from "./three.js";

const WRIST_RADIUS_M = 0.04;
// A wrist that would be inside the body comes out in front, unless it is this deep in it.
const GOES_BEHIND = 0.7;
// How far the collar bone rises as the arm goes from hanging to level, and from there to upright.
const SHRUG_RADIANS = [0.17, 0.42];

const limbHandles = (side) => {
  const arm = [`${side}_upper_arm`, `${side}_forearm`];
  const leg = [`${side}_thigh`, `${side}_shin`];
  const wholeArm = [`${side}_collar`, ...arm, `${side}_hand`];
  const named = (name, chain) => {
    const label = `${side === "left" ? "Left" : "Right"} ${name}`;
    return { side, label, chain, joint: `${side}_${name}` };
  };
  return [
    { ...named("hand", wholeArm), joint: `${side}_middle1`, bone: `${side}_hand`, minor: true },
    { ...named("elbow", wholeArm), bone: arm[0], limb: arm, minor: true },
    { ...named("wrist", wholeArm), limb: arm, avoidsBody: true },
    { ...named("knee", leg), bone: leg[0], limb: leg, minor: true },
    { ...named("ankle", leg), limb: leg },
  ];
};

/** A handle turns one `bone`, or is the end of a `limb`, or is the hips. It is on a `chain`. */
export const HANDLES = [
  { side: "middle", label: "Head", joint: "crown", bone: "head" },
  { side: "middle", label: "Chest", joint: "neck", bone: "torso" },
  { side: "middle", label: "Hips", joint: "pelvis" },
  ...limbHandles("left"),
  ...limbHandles("right"),
];

// For a pose, and each wrist and ankle that was moved to make it: the `bones` that its limb had
// before, and the `depth` that it was wanted at. Its next move starts from those again, so that one
// place gives one limb, in a single drag or in many.
const origins = new WeakMap();

/** One drag. Every step starts again from the same pose, so nothing drifts. */
export class Drag {
  /** @param surface the points of the body that a wrist stays out of. */
  constructor(rig, pose, handle, surface) {
    Object.assign(this, { rig, handle, surface, pose, origins: origins.get(pose) ?? {} });
    const origin = this.origins[handle.joint];
    this.start = rig.posed(pose).points[rig.joint(handle.joint)];
    /** The start, at the depth that it would have if the body and the limb's length let it. */
    this.wanted = this.start.clone().multiplyScalar((origin?.depth ?? this.start.z) / this.start.z);
    if (origin) {
      const others = Object.entries(pose.bones).filter(([name]) => !handle.chain.includes(name));
      this.pose = { ...pose, bones: { ...Object.fromEntries(others), ...origin.bones } };
    }
    this.skeleton = rig.posed(this.pose);
    this.limb = handle.limb && new Limb(rig, this.skeleton, handle.limb);
  }

  /**
   * @param target where the handle is wanted, in the camera frame.
   * @param depthFirst out of reach, keep the target's depth, and not its place in the picture.
   * @param other the handle's second way: see the editor's hints.
   */
  poseAt(target, { depthFirst = false, other = false } = {}) {
    const { joint, bone, chain } = this.handle;
    const pose = this.#solved(target, depthFirst, other);
    if (!chain) return pose;
    const kept = Object.entries(this.origins).filter(([, origin]) => origin.chain !== chain);
    if (!bone) {
      const own = Object.entries(this.pose.bones).filter(([name]) => chain.includes(name));
      const depth = depthFirst ? null : target.z;
      kept.push([joint, { chain, bones: Object.fromEntries(own), depth }]);
    }
    origins.set(pose, Object.fromEntries(kept));
    return pose;
  }

  #solved(target, depthFirst, other) {
    const { rig, pose, skeleton, handle, limb } = this;
    if (!handle.bone && !limb) return this.#hipsAt(target, other);
    const rootIn = ({ points }) => points[rig.bones[handle.bone ?? handle.limb[0]].start];
    if (!limb) {
      const way = withinRange(rig, skeleton, handle.bone, this.#aim(target, rootIn(skeleton)));
      return rig.changed(pose, { [handle.bone]: way });
    }
    if (handle.bone && other) {
      return rig.changed(pose, limb.reach(limb.way, minus(target, rootIn(skeleton))));
    }
    const from = (root) =>
      handle.bone ? this.#swung(target, root) : this.#reaching(target, root, depthFirst);
    const goals = from(rootIn(skeleton));
    if (!handle.limb[0].endsWith("arm")) return rig.changed(pose, goals);

    // The shoulder rises with the arm, and the arm then reaches again from there.
    const shrug = this.#shrug(goals[handle.limb[0]]);
    const shoulder = rootIn(rig.posed(rig.changed(pose, shrug)));
    return rig.changed(pose, { ...shrug, ...from(shoulder) });
  }

  #aim(target, root) {
    return withDepth(minus(target, root), this.rig.along(this.skeleton, this.handle.bone).length());
  }

  /** The whole limb turns, so that its elbow or its knee is at the target. */
  #swung(target, root) {
    const { rig, skeleton, handle, limb } = this;
    const upper = withinRange(rig, skeleton, handle.bone, this.#aim(target, root));
    const turn = shortestTurn(rig.along(skeleton, handle.bone), upper);
    return limb.reach(limb.way.clone().applyQuaternion(turn), upper);
  }

  #reaching(target, root, depthFirst) {
    const { longest } = this.limb;
    let end = depthFirst ? target : nearestOnRay(target, root, longest);
    if (this.handle.avoidsBody) end = outside(end, this.surface);
    let way = minus(end, root);
    if (way.length() > longest) {
      way = depthFirst ? withDepth(way, longest) : minus(nearestOnRay(end, root, longest), root);
    }
    return this.limb.reach(way);
  }

  #shrug(upperArm) {
    const { rig, skeleton, handle } = this;
    const trunk = rig.along(skeleton, "torso").normalize();
    const [before, after] = [rig.along(skeleton, handle.limb[0]), upperArm].map((way) => {
      const rise = way.dot(trunk) / way.length();
      return rise * SHRUG_RADIANS[Number(rise > 0)];
    });
    const name = `${handle.side}_collar`;
    const collar = rig.along(skeleton, name);
    const axis = collar.clone().cross(trunk).normalize();
    return { [name]: collar.applyAxisAngle(axis, after - before) };
  }

  /** The hips go as near to the target as the legs allow, with the feet where they are. */
  #hipsAt(target, withFeet) {
    const { rig, pose, skeleton } = this;
    const shift = minus(target, this.start);
    if (withFeet) return rig.changed(pose, {}, shift);
    const legs = ["left", "right"].map(
      (side) => new Limb(rig, skeleton, [`${side}_thigh`, `${side}_shin`]),
    );
    for (let round = 0; round < 30; round++) {
      for (const { way, shortest, longest } of legs)
        shift.copy(minus(way, minus(way, shift).clampLength(shortest, longest)));
    }
    const goals = legs.map((leg) => leg.reach(minus(leg.way, shift)));
    return rig.changed(pose, Object.assign({}, ...goals), shift);
  }
}

/** The vector of this length that has the depth of `way`, and its direction in the picture. */
function withDepth(way, length) {
  const z = clamp(way.z, -0.995 * length, 0.995 * length);
  return vector(way.x + 1e-9, way.y, 0)
    .setLength(Math.sqrt(length ** 2 - z ** 2))
    .setZ(z);
}

/** The point nearest to `target` that covers it in the picture and is within reach, if any is. */
function nearestOnRay(target, root, span) {
  const ray = target.clone().normalize();
  const middle = root.dot(ray);
  const half = Math.sqrt(Math.max(span ** 2 - root.lengthSq() + middle ** 2, 0));
  return ray.multiplyScalar(clamp(target.length(), middle - half, middle + half));
}

/** The point, moved along its ray until it is clear of the surface. */
function outside(point, surface) {
  const [ray, distance] = [point.clone().normalize(), point.length()];
  let [front, back] = [Infinity, -Infinity];
  for (const each of surface) {
    const middle = each.dot(ray);
    const squared = WRIST_RADIUS_M ** 2 - each.lengthSq() + middle ** 2;
    if (squared <= 0) continue;
    front = Math.min(front, middle - Math.sqrt(squared));
    back = Math.max(back, middle + Math.sqrt(squared));
  }
  if (distance <= front || distance >= back) return point;
  return ray.multiplyScalar(distance < front + GOES_BEHIND * (back - front) ? front : back);
}
