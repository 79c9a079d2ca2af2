// The page's copy of the server's state, kept current by polling. It adds only the strokes that are not yet sent.

import { ConnectionError, fetchBitmap, getJson, postJson } from "./api_client.js";
import { ImageCache } from "./image_cache.js";

const BUSY_POLL_INTERVAL_MS = 100;
const IDLE_POLL_INTERVAL_MS = 500;
const HIDDEN_POLL_INTERVAL_MS = 3000;

/** Synchronizes the state with the server, and calls `onChange` or `onError`. */
export class StateStore {
  state = null; // The value of `Session.to_json`.
  imageCache = null;
  unsentStrokes = [];
  isConnected = true;
  onChange = () => {};
  onError = () => {};
  #strokesById = new Map();
  #requestQueue = Promise.resolve();
  #responseQueue = Promise.resolve();
  #pollTimerId = 0;

  /** Load the original image and the first state, and start polling. */
  async connectToServer() {
    this.imageCache = await ImageCache.fromServer();
    document.addEventListener("visibilitychange", () => this.#pollState());
    addEventListener("focus", () => this.#pollState());
    await this.#pollState();
  }

  /** The strokes that no fill has used yet, including the unsent ones. */
  get pendingStrokes() {
    const { pendingStrokeIds } = this.state;
    const receivedIds = new Set(pendingStrokeIds);
    return [...this.getStrokes(pendingStrokeIds), ...this.unsentStrokes.filter(({ id }) => !receivedIds.has(id))];
  }

  /** Return the strokes with `strokeIds`. */
  getStrokes(strokeIds) {
    return strokeIds.map(id => this.#strokesById.get(id));
  }

  /** Assign an ID to a finished stroke, display it immediately, and queue it for sending. */
  addStroke(strokeFields) {
    const stroke = { ...strokeFields, id: crypto.randomUUID() };
    this.#strokesById.set(stroke.id, stroke);
    this.unsentStrokes.push(stroke);
    this.#enqueueRequest(() => this.#sendStrokes());
    this.onChange();
  }

  /** Queue the server action `actionName`, after all unsent strokes. */
  dispatchAction(actionName, body = {}) {
    this.#enqueueRequest(async () => {
      await this.#sendStrokes();
      await this.#enqueueState(await postJson(`actions/${actionName}`, body));
      this.#schedulePoll();
    });
  }

  /** Run `sendRequest` after all earlier requests, so that a fill cannot reach the server before a stroke. */
  #enqueueRequest(sendRequest) {
    this.#requestQueue = this.#requestQueue.then(sendRequest).catch(error => this.onError(error));
  }

  /** Send the unsent strokes. A rejected stroke is dropped; after a connection error, it is kept for a retry. */
  async #sendStrokes() {
    while (this.unsentStrokes.length) {
      const state = await postJson("actions/add-stroke", { stroke: this.unsentStrokes[0] }).catch(error => {
        if (!(error instanceof ConnectionError)) this.unsentStrokes.shift();
        throw error;
      });
      await this.#enqueueState(state);
      this.unsentStrokes.shift();
      this.onChange();
    }
  }

  /** Fetch the state, retry the unsent strokes, and schedule the next poll. */
  async #pollState() {
    try {
      await this.#enqueueState(await getJson("state"));
      if (this.unsentStrokes.length) this.#enqueueRequest(() => this.#sendStrokes());
    } catch (error) { // Any other error comes from fetching an attempt that has just been undone.
      if (error instanceof ConnectionError && this.isConnected) {
        this.isConnected = false;
        this.onError(error);
      }
    }
    this.#schedulePoll();
  }

  /** Restart the poll timer. */
  #schedulePoll() {
    const idleIntervalMs = document.hidden ? HIDDEN_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS;
    const intervalMs = this.state?.task ? BUSY_POLL_INTERVAL_MS : idleIntervalMs;
    clearTimeout(this.#pollTimerId);
    this.#pollTimerId = setTimeout(() => this.#pollState(), intervalMs);
  }

  /** Apply `state` after all states that were received earlier, and return a promise for that. */
  #enqueueState(state) {
    const promise = this.#responseQueue.then(() => this.#applyState(state));
    this.#responseQueue = promise.catch(() => {});
    return promise;
  }

  /** Make `state` current once its strokes and images are loaded, unless the current state is newer. */
  async #applyState(state) {
    if (state.sequenceNumber < this.state?.sequenceNumber) return;
    const hasChanged = !this.isConnected || serializeState(state) !== serializeState(this.state);
    if (hasChanged) await Promise.all([this.#fetchMissingStrokes(state), this.imageCache.updateImages(state)]);
    this.state = state;
    this.isConnected = true;
    if (hasChanged) this.onChange();
  }

  /** Fetch the strokes of `state` that are not cached. A stroke without points is a mask. */
  async #fetchMissingStrokes(state) {
    const strokeIds = [...state.pendingStrokeIds, ...state.lastRoundStrokeIds].filter(id => !this.#strokesById.has(id));
    if (!strokeIds.length) return;
    for (const stroke of await postJson("strokes", { strokeIds })) {
      if (!stroke.points.length) stroke.maskBitmap = await fetchBitmap(`strokes/${stroke.id}.png`);
      this.#strokesById.set(stroke.id, stroke);
    }
  }
}

/** Return `state` as a string for comparison, without the sequence number, which differs in every response. */
function serializeState(state) {
  return JSON.stringify({ ...state, sequenceNumber: 0 });
}
