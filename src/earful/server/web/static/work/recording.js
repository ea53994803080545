// Dictated audio. Each block is saved as it comes, so a reload or a crash loses none of it.

import { partsOf, read, write } from "../state/storage.js";

export class Recording {
  blocks = []; // Int16Arrays of one length
  onChange = null; // called when a block is added, and when the recording ends
  #id;
  #microphone = null;

  constructor(id, sampleRate) {
    this.#id = id;
    this.sampleRate = sampleRate;
  }

  static async saved({ id, sampleRate }) {
    const blocks = await read("blocks", partsOf(id));
    return Object.assign(new Recording(id, sampleRate), { blocks });
  }

  get isOpen() {
    return this.#microphone !== null;
  }

  get sampleCount() {
    return this.blocks.length * (this.blocks[0]?.length ?? 0);
  }

  get durationS() {
    return this.sampleCount / this.sampleRate;
  }

  listenTo(microphone) {
    this.#microphone = microphone;
    microphone.onBlock = (block) => {
      const key = [this.#id, this.blocks.push(block) - 1];
      write(["blocks"], (store) => store.put(block, key));
      this.onChange?.();
    };
  }

  stop() {
    this.#microphone?.close();
    this.#microphone = null;
    this.onChange?.();
  }

  // From this sample to the end of its block.
  samplesFrom(position) {
    const size = this.blocks[0].length;
    return this.blocks[Math.floor(position / size)].subarray(position % size);
  }

  wav() {
    const [rate, sizeBytes] = [this.sampleRate, 2 * this.sampleCount];
    const header = [
      "RIFF",
      Uint32Array.of(36 + sizeBytes),
      "WAVEfmt ",
      Uint32Array.of(16),
      Uint16Array.of(1, 1), // PCM, mono
      Uint32Array.of(rate, 2 * rate),
      Uint16Array.of(2, 16), // bytes and bits in a sample
      "data",
      Uint32Array.of(sizeBytes),
    ];
    return new Blob([...header, ...this.blocks], { type: "audio/wav" });
  }
}

export const eraseBlocks = (id) => write(["blocks"], (store) => store.delete(partsOf(id)));
