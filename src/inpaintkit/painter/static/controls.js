// Updates the buttons and labels from the state.

import { createElement, getElement, queryElements, setText } from "./dom.js";
import { STROKE_STYLES } from "./layer.js";

const THUMBNAIL_SIZE_PIXELS = 160;
const BUSY_MESSAGES_BY_TASK_KIND = {
  fill: "A fill is running. Wait, or stop it.",
  detection: "Detection is running. Wait, or stop it.",
  save: "Wait for the save to finish.",
};
const NO_HOLE_MESSAGE = "Nothing new is marked. Paint over what should go.";
const NO_RESULT_MESSAGE = "There is no result yet. Fill first.";

/** Set the labels, choices and initial values that come from the server's `config`. */
export function initializeControls(config) {
  const pageNote = config.pageCount > 1 ? `; all ${config.pageCount} pages get the same marks` : "";
  setText("file-name", config.fileName);
  setText("image-description", config.imageDescription + pageNote);
  getElement("method").append(...config.methods.map(method => new Option(method.name)));
  getElement("method").value = config.initialMethod;
  getElement("damage-kind").append(...config.damageKinds.map(kind => new Option(kind)));
  getElement("sensitivity").value = config.initialSensitivity;
  for (const button of queryElements("[data-stroke-type]")) {
    button.firstElementChild.style.background = STROKE_STYLES[button.dataset.strokeType].color;
  }
}

/** Return, by button ID, the reason that the button is disabled. The value is falsy for an enabled button. */
export function getDisabledReasons({ state, pendingStrokes, unsentStrokes }) {
  const hasHole = pendingStrokes.some(({ strokeType, tool }) => strokeType === "hole" && tool !== "eraser");
  const hasResult = state.rounds.length > 0;
  const canUndo = state.canUndo || unsentStrokes.length > 0;
  const busyReason = BUSY_MESSAGES_BY_TASK_KIND[state.task?.kind];
  const noResultReason = hasResult ? "" : NO_RESULT_MESSAGE;
  return {
    "undo": busyReason ?? (canUndo ? "" : "There is nothing to undo."),
    "redo": busyReason ?? (state.canRedo ? "" : "There is nothing to redo."),
    "clear-strokes": busyReason ?? (pendingStrokes.length ? "" : "There are no pending strokes. Undo reverts a fill."),
    "detect-damage": busyReason,
    "fill": busyReason ?? (hasHole ? "" : NO_HOLE_MESSAGE),
    "retry": busyReason ?? noResultReason,
    "show-after": noResultReason,
    "save-result": busyReason ?? noResultReason,
    "save-mask": busyReason ?? (hasHole || hasResult ? "" : NO_HOLE_MESSAGE),
  };
}

/** Update all controls. `viewMode` is "mask", "before" or "after". */
export function updateControls(config, store, brush, viewMode) {
  updateButtons(store, viewMode);
  updateBrushControls(brush);
  updateLabels(config, store.state);
  updateAttemptList(store);
}

/** Update which buttons are disabled or hidden, and which view is selected. */
function updateButtons(store, viewMode) {
  const disabledReasons = getDisabledReasons(store);
  for (const button of queryElements("button[id]")) {
    button.ariaDisabled = Boolean(disabledReasons[button.id]);
    button.title = disabledReasons[button.id] || button.dataset.tooltip || "";
  }
  for (const button of queryElements("[data-view]")) button.ariaPressed = button.dataset.view === viewMode;
  const { task } = store.state;
  const canCancel = Boolean(task) && task.kind !== "save";
  getElement("cancel-task").hidden = !canCancel;
  getElement("fill").hidden = canCancel;
}

/** Display the tool, stroke type, guide color and size of `brush`. */
function updateBrushControls(brush) {
  for (const button of queryElements("[data-tool]")) button.ariaPressed = button.id === brush.tool;
  for (const button of queryElements("[data-stroke-type]")) {
    button.ariaPressed = button.dataset.strokeType === brush.strokeType;
  }
  getElement("stroke-type-guide").firstElementChild.style.background = brush.guideColor?.displayColor ?? "";
  getElement("brush-size").value = Math.log2(brush.size);
  getElement("brush-size").ariaValueText = `${brush.size} pixels`;
  setText("brush-size-text", `${brush.size} px`);
}

/** Update the text labels and the document's title. */
function updateLabels(config, { rounds, unsavedWork, replayCommands }) {
  const roundNoun = rounds.length > 1 ? "rounds" : "round";
  setText("sensitivity-text", getElement("sensitivity").valueAsNumber.toFixed(2));
  setText("method-summary", `${config.methods[getElement("method").selectedIndex].summary}.`);
  setText("round-count", rounds.length ? `${rounds.length} ${roundNoun} kept` : "");
  setText("unsaved-work", unsavedWork ? `Unsaved: ${unsavedWork}` : "");
  setText("replay-commands", replayCommands.join("\n"));
  getElement("replay").hidden = !replayCommands.length;
  document.title = `${unsavedWork ? "• " : ""}${config.fileName} · inpaint`;
}

/** Display a button for each attempt of the last round, if it has several. */
function updateAttemptList(store) {
  const { attempts, rounds } = store.state;
  const list = getElement("attempts");
  const attemptIds = attempts.map(attempt => attempt.id).join();
  if (list.dataset.attemptIds !== attemptIds) {
    list.dataset.attemptIds = attemptIds;
    list.replaceChildren(...attempts.map((attempt, index) => createAttemptButton(store, attempt, index)));
  }
  list.hidden = attempts.length < 2;
  for (const button of list.children) button.ariaPressed = button.value === rounds.at(-1).attemptId;
}

/** Return the button that selects the attempt with `index` in the last round. */
function createAttemptButton(store, { id, method }, index) {
  const properties = { value: id, onclick: () => store.dispatchAction("select-attempt", { attemptId: id }) };
  const thumbnail = createThumbnail(store.imageCache.attemptBitmaps.get(id));
  return createElement("button", properties, thumbnail, `${index + 1} · ${method}`);
}

/** Return a canvas with `bitmap` scaled to `THUMBNAIL_SIZE_PIXELS`. */
function createThumbnail(bitmap) {
  const scale = THUMBNAIL_SIZE_PIXELS / Math.max(bitmap.width, bitmap.height);
  const width = Math.ceil(bitmap.width * scale);
  const height = Math.ceil(bitmap.height * scale);
  const canvas = createElement("canvas", { width, height });
  canvas.getContext("2d").drawImage(bitmap, 0, 0, width, height);
  return canvas;
}
