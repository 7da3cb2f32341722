// Undo and redo, over poses.

export class History {
  #past = [];
  #future = [];
  #gesture = null;
  #futureBefore = [];

  constructor(pose) {
    this.pose = pose;
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  /** The steps of one `gesture` are undone together. */
  set(pose, gesture = {}) {
    if (JSON.stringify(pose) === JSON.stringify(this.pose)) return;
    if (gesture !== this.#gesture) {
      this.#past.push(this.pose);
      this.#futureBefore = this.#future;
    }
    [this.pose, this.#gesture, this.#future] = [pose, gesture, []];
  }

  /** As if the gesture had never begun. */
  forget(gesture) {
    if (gesture !== this.#gesture) return;
    [this.pose, this.#gesture, this.#future] = [this.#past.pop(), null, this.#futureBefore];
  }

  undo() {
    this.#step(this.#past, this.#future);
  }

  redo() {
    this.#step(this.#future, this.#past);
  }

  #step(from, to) {
    if (!from.length) return;
    to.push(this.pose);
    [this.pose, this.#gesture] = [from.pop(), null];
  }
}
