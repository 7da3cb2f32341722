// The live preview: the layers of diffbody_ops/rendering/puppet.py, skinned on the GPU.

import { Quaternion, THREE, clamp, minus, vector } from "./three.js";

const SIZES = { position: 3, normal: 3, place: 2, joints: 4, weights: 4 };
const STILL_M = 0.02;
const MOST_CARD_LEAD_M = 0.1;

// Dual quaternions keep the width of a joint that bends far.
const VERTEX = `
  uniform vec4 reals[JOINTS], duals[JOINTS];
  uniform float lead, clay;
  attribute vec2 place;
  attribute vec4 joints, weights;
  varying vec2 vPlace;
  varying vec3 vNormal;

  vec3 turned(vec4 q, vec3 p) { return p + 2.0 * cross(q.xyz, cross(q.xyz, p) + q.w * p); }

  void main() {
    vec4 real = vec4(0), dual = vec4(0), first = reals[int(joints.x)];
    for (int i = 0; i < 4; i++) {
      int joint = int(joints[i]);
      float weight = dot(first, reals[joint]) < 0.0 ? -weights[i] : weights[i];
      real += weight * reals[joint];
      dual += weight * duals[joint];
    }
    dual /= length(real);
    real = normalize(real);
    vec3 point = turned(real, position)
      + 2.0 * (real.w * dual.xyz - dual.w * real.xyz + cross(real.xyz, dual.xyz));
    vPlace = place;
    vNormal = turned(real, normal);
    gl_Position = projectionMatrix * vec4(point * (1.0 - (1.0 - clay) * lead / point.z), 1);
  }`;

const FRAGMENT = `
  uniform sampler2D picture;
  uniform float clay;
  varying vec2 vPlace;
  varying vec3 vNormal;

  void main() {
    vec4 colour = texture2D(picture, vPlace);
    if (colour.a < 0.5) discard;
    float light = 0.42 + 0.26 * dot(normalize(vNormal), vec3(0.7, -0.5, -0.5));
    gl_FragColor = vec4(mix(colour.rgb, light * vec3(0.95, 1.0, 1.08), clay), 1);
  }`;

export class Puppet {
  static async load(rig, scene) {
    const pictures = scene.layers.map(({ picture }) => textureOf(picture));
    return new Puppet(rig, scene, await Promise.all(pictures));
  }

  constructor(rig, { layers }, pictures) {
    Object.assign(this, { rig, layers, scene: new THREE.Scene(), camera: new THREE.Camera() });
    // After the bones, each card has a place of its own in these.
    const count = rig.points.length + layers.length;
    [this.cards, this.pocketed] = [[], []];
    this.uniforms = {
      reals: { value: new Float32Array(4 * count) },
      duals: { value: new Float32Array(4 * count) },
      clay: { value: 0 },
    };
    layers.forEach((layer, index) => {
      const geometry = new THREE.BufferGeometry().setIndex(layer.faces);
      for (const [name, size] of Object.entries(SIZES)) {
        const values = new Float32Array(layer.attributes[name]);
        geometry.setAttribute(name, new THREE.BufferAttribute(values, size));
      }
      const flat = layer.kind === "hand" || layer.kind === "held";
      const card = flat && new Card(rig, layer, geometry, rig.points.length + index);
      if (card) this.cards.push(card);
      const material = new THREE.ShaderMaterial({
        vertexShader: VERTEX,
        fragmentShader: FRAGMENT,
        defines: { JOINTS: count },
        side: THREE.DoubleSide,
        uniforms: {
          ...this.uniforms,
          picture: { value: pictures[index] },
          lead: { value: layer.lead_m + (card ? card.lead : 0) },
        },
      });
      const mesh = Object.assign(new THREE.Mesh(geometry, material), { frustumCulled: false });
      this.scene.add(mesh);
      if (card && layer.shows !== "always") this.pocketed.push([mesh, card.pivot, layer.shows]);
    });
  }

  pose(skeleton) {
    const place = (slot, turn, joint) => {
      const from = this.rig.stance[joint].clone().applyQuaternion(turn);
      const half = minus(skeleton.points[joint], from).multiplyScalar(0.5);
      turn.toArray(this.uniforms.reals.value, 4 * slot);
      new Quaternion(...half, 0).multiply(turn).toArray(this.uniforms.duals.value, 4 * slot);
    };
    const turns = this.rig.turnsFromPhoto(skeleton);
    turns.forEach((turn, joint) => place(joint, turn, joint));
    for (const card of this.cards) place(card.slot, card.turn(skeleton, turns), card.pivot);
    // A hand in a pocket stays there until it moves.
    for (const [mesh, wrist, shows] of this.pocketed) {
      const moved = skeleton.points[wrist].distanceTo(this.rig.stance[wrist]) > STILL_M;
      mesh.visible = shows === (moved ? "moved" : "still");
    }
  }

  /** @param projection the 16 numbers, by rows, that take the camera frame to clip space. */
  draw(renderer, projection, { clay = false } = {}) {
    this.uniforms.clay.value = Number(clay);
    this.camera.projectionMatrix.set(...projection);
    renderer.render(this.scene, this.camera);
  }

  /** Points on the trunk, the head and the legs. Each follows its main bone, which is near enough. */
  surface(skeleton) {
    const { rig } = this;
    const turns = rig.turnsFromPhoto(skeleton);
    const points = [];
    for (const { kind, faces, attributes } of this.layers) {
      if (kind !== "trunk" && kind !== "leg") continue;
      for (const index of new Set(faces)) {
        const joint = attributes.joints[4 * index];
        const point = vector()
          .fromArray(attributes.position, 3 * index)
          .sub(rig.stance[joint]);
        points.push(point.applyQuaternion(turns[joint]).add(skeleton.points[joint]));
      }
    }
    return points;
  }
}

/** A hand, or what it carries. It is flat, and always faces the camera. */
class Card {
  /** Takes over the geometry: it is flattened onto the pivot's depth, and bound to `slot`. */
  constructor(rig, { kind }, { attributes: { position, joints } }, slot) {
    const [side] = rig.data.names[joints.getX(0)].split("_");
    this.arm = ["elbow", "wrist", "middle1"].map((name) => rig.joint(`${side}_${name}`));
    Object.assign(this, { rig, slot, hangs: kind === "held" });
    this.pivot = this.arm[this.hangs ? 2 : 1];
    const depth = rig.stance[this.pivot].z;
    this.lead = clamp(depth - position.getZ(0), 0, MOST_CARD_LEAD_M);
    for (let index = 0; index < position.count; index++) {
      const point = vector().fromBufferAttribute(position, index);
      position.setXYZ(index, ...point.multiplyScalar(depth / point.z));
    }
    joints.array.fill(slot);
  }

  turn({ points }, turns) {
    const [before, after] = [this.rig.stance, points].map((at) => {
      const [elbow, wrist, knuckle] = this.arm.map((joint) =>
        at[joint].clone().divideScalar(at[joint].z),
      );
      const way = minus(knuckle, wrist).addScaledVector(minus(wrist, elbow), 0.25);
      return this.hangs ? Math.PI / 2 : Math.atan2(way.y, way.x);
    });
    const turn = new Quaternion().setFromAxisAngle(vector(0, 0, 1), after - before);
    const turnedOver = vector(0, 0, 1).applyQuaternion(turns[this.arm[0]]).z < -0.2;
    return turnedOver
      ? turn.multiply(new Quaternion(Math.cos(before), Math.sin(before), 0, 0))
      : turn;
  }
}

async function textureOf(url) {
  const image = Object.assign(new Image(), { src: url });
  await image.decode();
  return Object.assign(new THREE.Texture(image), { flipY: false, needsUpdate: true });
}
