// The bitmaps of the original and the result. The server sends only the box of each attempt, which is composited here.

import { fetchBitmap } from "./api_client.js";

const MAX_REDUCED_SIZE_PIXELS = 2048;

/** Return `fullBitmap` with a reduced copy, which is drawn at a low zoom. */
async function createDisplayImage(fullBitmap) {
  const { width, height } = fullBitmap;
  const reducedScale = Math.min(1, MAX_REDUCED_SIZE_PIXELS / Math.max(width, height));
  const resizeOptions = {
    resizeWidth: Math.ceil(width * reducedScale),
    resizeHeight: Math.ceil(height * reducedScale),
    resizeQuality: "high",
  };
  const reducedBitmap = reducedScale < 1 ? await createImageBitmap(fullBitmap, resizeOptions) : fullBitmap;
  return { fullBitmap, reducedBitmap, reducedScale };
}

/** Holds the images of the current state. `original` and `result` are values of `createDisplayImage`. */
export class ImageCache {
  attemptBitmaps = new Map(); // By ID: the selected attempt of each round, and all attempts of the last round.
  #resultAttemptId = "";
  #filledMaskStrokes = null;

  constructor(original) {
    this.original = original;
    this.result = original;
  }

  /** Fetch the original image, and return a cache that holds it. */
  static async fromServer() {
    return new ImageCache(await createDisplayImage(await fetchBitmap("original.png")));
  }

  /** Fetch the missing bitmaps of a server state, drop the unused ones, and update `result`. */
  async updateImages({ rounds, attempts }) {
    const attemptIds = new Set([...rounds.map(round => round.attemptId), ...attempts.map(attempt => attempt.id)]);
    const loadEntry = async id => [id, this.attemptBitmaps.get(id) ?? await fetchBitmap(`attempts/${id}.png`)];
    const attemptBitmaps = new Map(await Promise.all([...attemptIds].map(loadEntry)));
    const resultAttemptId = rounds.at(-1)?.attemptId ?? "";
    if (resultAttemptId !== this.#resultAttemptId) {
      const previousResult = this.result;
      this.result = rounds.length ? await this.#compositeRounds(rounds, attemptBitmaps) : this.original;
      this.#resultAttemptId = resultAttemptId;
      this.#filledMaskStrokes = null;
      if (previousResult !== this.original) {
        previousResult.fullBitmap.close();
        previousResult.reducedBitmap.close();
      }
    }
    this.attemptBitmaps = attemptBitmaps;
  }

  /** Return the holes of all rounds as an array of one stroke. It is empty until the mask loads and `onLoad` runs. */
  getFilledMaskStrokes(onLoad) {
    if (this.#resultAttemptId && !this.#filledMaskStrokes) {
      const strokes = [];
      this.#filledMaskStrokes = strokes;
      fetchBitmap("filled-mask.png")
        .then(maskBitmap => strokes.push({ strokeType: "hole", maskBitmap }))
        .then(onLoad, () => {});
    }
    return [...this.#filledMaskStrokes ?? []];
  }

  /** Return the original with the selected attempt of each of `rounds` drawn over it. */
  #compositeRounds(rounds, attemptBitmaps) {
    const { fullBitmap } = this.original;
    const canvas = new OffscreenCanvas(fullBitmap.width, fullBitmap.height);
    const context = canvas.getContext("2d");
    context.drawImage(fullBitmap, 0, 0);
    for (const { attemptId, left, top } of rounds) context.drawImage(attemptBitmaps.get(attemptId), left, top);
    return createDisplayImage(canvas.transferToImageBitmap());
  }
}
