// A transcript's versions, for undo and redo. Versions share the paragraphs that they have in common.

export class History {
  #past = [];
  #future = [];
  #run = null;

  constructor(paragraphs) {
    this.present = paragraphs;
  }

  // Edits that name the same `run` are one step, and each starts from the text before the first.
  // So a word that is deleted letter by letter still gives its time to the one typed in its place.
  edit(change, run = null) {
    if (run && run === this.#run) this.present = this.#past.pop();
    this.#run = null;
    const changed = change(this.present);
    if (changed === this.present) return;
    this.#past.push(this.present);
    [this.present, this.#future, this.#run] = [changed, [], run];
  }

  // For what only finishes the last step, and is undone with it.
  amend(change) {
    const changed = change(this.present);
    if (changed !== this.present) [this.present, this.#run] = [changed, null];
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.present);
    [this.present, this.#run] = [from.pop(), null];
  }
}
