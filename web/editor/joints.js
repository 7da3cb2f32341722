// What a person's joints allow, and where elbows and knees usually point.
//
// Directions here are those of the left side, in the trunk's frame: [outward, up, forward].

import { clamp, minus, shortestTurn, vector } from "./three.js";

const DEGREE = Math.PI / 180;
// Each bone stays within so many degrees of the middle of its range. A hand's is its forearm.
const RANGES = {
  torso: { middle: [0, 0.9, 0.42], degrees: 55 },
  head: { middle: [0, 1, 0.15], degrees: 50 },
  upper_arm: { middle: [0.7, -0.2, 0.68], degrees: 115 },
  thigh: { middle: [0.35, -0.68, 0.64], degrees: 80 },
  hand: { degrees: 80 },
};
const MOST_FOLD = 150 * DEGREE;
// `usual` pairs a way from the limb's root to its end with where its middle joint then points.
// That joint may swivel about the way by `swivel` to either side.
const LIMBS = {
  upper_arm: {
    swivel: 90 * DEGREE,
    // prettier-ignore
    usual: [
      [[0, -1, 0], [0.8, 0, -0.6]], // hanging
      [[1, 0, 0], [0, -1, -0.15]], // waving
      [[0, 1, 0], [1, 0, 0.25]], // overhead
      [[0, 0, 1], [0.45, -1, 0]], // reaching
      [[-0.8, 0, 0.6], [0.2, -1, 0.3]], // at the other shoulder
      [[-0.6, 0.6, 0.5], [0.5, -0.3, 0.9]], // at the face
      [[-0.4, -0.8, 0.4], [0.9, -0.4, 0]], // on the belly
    ],
  },
  thigh: {
    swivel: 60 * DEGREE,
    // prettier-ignore
    usual: [
      [[0, -1, 0], [0.3, 0, 1]], // standing
      [[0, 0, 1], [0.3, 1, 0]], // kicking
      [[1, 0, 0], [0, 0.6, 1]], // to the side
    ],
  },
};
const SHARPNESS = 4; // of the blend between those pairs. More follows each closely, and turns faster.
// A limb's end this far from where it was has the usual bend. Less makes short drags swing an elbow.
const BEND_FORGOTTEN_M = 0.4;
const STRAIGHT = 0.9999;

const kindOf = (bone) => bone.replace(/^(left|right)_/, "");

/** A function from the trunk's frame on this bone's side to the camera's. */
function frameOf(rig, skeleton, bone) {
  const onPelvis = ["torso", "thigh"].includes(kindOf(bone));
  const [base, pair] = onPelvis ? ["pelvis", "hip"] : ["spine3", "collar"];
  const [left, right] = ["left", "right"].map((side) => rig.points[rig.joint(`${side}_${pair}`)]);
  const up = rig.along(rig, "torso").normalize();
  const across = minus(left, right).projectOnPlane(up).normalize();
  const [forward, out] = [across.clone().cross(up), bone.startsWith("right") ? -1 : 1];
  return ([x, y, z]) =>
    vector()
      .addScaledVector(across, out * x)
      .addScaledVector(up, y)
      .addScaledVector(forward, z)
      .applyQuaternion(skeleton.turns[rig.joint(base)])
      .normalize();
}

/** `way`, or the nearest direction that the bone can take. One that is beyond it may stay there. */
export function withinRange(rig, skeleton, bone, way) {
  const range = RANGES[kindOf(bone)];
  const middle = range.middle
    ? frameOf(rig, skeleton, bone)(range.middle)
    : rig.along(skeleton, bone.replace("hand", "forearm"));
  const most = Math.max(range.degrees * DEGREE, middle.angleTo(rig.along(skeleton, bone)));
  const axis = way.clone().cross(middle).normalize();
  return way.clone().applyAxisAngle(axis, Math.max(way.angleTo(middle) - most, 0));
}

/** An arm or a leg, as it is in one skeleton. A `way` goes from its root to its end. */
export class Limb {
  constructor(rig, skeleton, bones) {
    Object.assign(this, { rig, skeleton, bones, ...LIMBS[kindOf(bones[0])] });
    this.frame = frameOf(rig, skeleton, bones[0]);
    const [upper, lower] = bones.map((bone) => rig.along(skeleton, bone));
    const [a, b] = (this.lengths = [upper.length(), lower.length()]);
    this.way = upper.clone().add(lower);
    this.bend = upper.projectOnPlane(this.way);
    const folded = Math.sqrt(a ** 2 + b ** 2 + 2 * a * b * Math.cos(MOST_FOLD));
    this.shortest = Math.min(folded, this.way.length());
    this.longest = Math.max(STRAIGHT * (a + b), this.way.length());
  }

  /** Its two bones' directions, as near to `way` as the joints allow, and bent `toward` a side. */
  reach(way, toward = null) {
    const { rig, skeleton, bones, lengths } = this;
    const axis = way.clone().normalize();
    const far = clamp(way.length(), this.shortest, this.longest);
    const ahead = (far ** 2 + lengths[0] ** 2 - lengths[1] ** 2) / (2 * far);
    const aside = Math.sqrt(Math.max(lengths[0] ** 2 - ahead ** 2, 1e-12));

    // The side that a nearly straight limb bends to is chance, and counts less the more it bends.
    const own = this.#swivelOf(this.way, this.bend) * Math.min(this.bend.length() / aside, 1);
    const gone = Math.min(this.way.distanceTo(way) / BEND_FORGOTTEN_M, 1);
    const most = Math.max(this.swivel, Math.abs(own));
    const swivel = toward
      ? clamp(this.#swivelOf(way, toward), -most, most)
      : (own * (1 + Math.cos(Math.PI * gone))) / 2;

    const upper = this.#usualBend(axis).applyAxisAngle(axis, swivel).setLength(aside);
    upper.addScaledVector(axis, ahead);
    const lower = axis.multiplyScalar(far).sub(upper);
    const back = shortestTurn(upper, withinRange(rig, skeleton, bones[0], upper));
    return { [bones[0]]: upper.applyQuaternion(back), [bones[1]]: lower.applyQuaternion(back) };
  }

  #usualBend(way) {
    const bend = vector();
    for (const pair of this.usual) {
      const [along, side] = pair.map(this.frame);
      const weight = Math.exp(SHARPNESS * Math.cos(along.angleTo(way)));
      side.projectOnPlane(along).applyQuaternion(shortestTurn(along, way));
      bend.addScaledVector(side, weight);
    }
    return bend;
  }

  /** The angle about `way` from the usual bend to this one. */
  #swivelOf(way, bend) {
    const usual = this.#usualBend(way);
    return Math.atan2(usual.clone().cross(bend).dot(way) / way.length(), usual.dot(bend));
  }
}
