// The entry point: creates the page's components, and binds the controls to their actions.

import { getJson, postJson } from "./api_client.js";
import { Brush } from "./brush.js";
import { getDisabledReasons, initializeControls, updateControls } from "./controls.js";
import { getElement, queryElements, setText } from "./dom.js";
import { PointerInput } from "./pointers.js";
import { Renderer } from "./renderer.js";
import { registerShortcuts } from "./shortcuts.js";
import { StateStore } from "./state_store.js";
import { StatusBar } from "./status.js";
import { Viewport } from "./viewport.js";

const ZOOM_STEP_FACTOR = 1.5;
const INITIAL_BRUSH_SIZE_CSS_PIXELS = 24;
const DETECTOR_TOOL = "detector"; // As in strokes.py.

const canvas = getElement("canvas");
const brush = new Brush();
const statusBar = new StatusBar();
const store = new StateStore();
const [config] = await Promise.all([getJson("config"), store.connectToServer()]);
const { width, height } = store.imageCache.original.fullBitmap;
const viewport = new Viewport(width, height);
const renderer = new Renderer(canvas, viewport, getScene);
const pointerInput = new PointerInput(canvas, viewport, brush, {
  onStrokeStart: revealStrokes,
  onStrokeEnd: stroke => store.addStroke(stroke),
  onSampleColor: sampleGuideColor,
  onInput: updateCanvas,
});

let viewMode = "mask"; // Or "before" or "after".
let displayedAttemptId; // Undefined while there is no result.
let visibleStrokes = [];
let isResultNew = false; // The result has just changed, so the last round's strokes must not cover it.

/** Update the whole page from the state. */
function updatePage() {
  const { rounds } = store.state;
  const resultAttemptId = rounds.at(-1)?.attemptId;
  if (resultAttemptId !== displayedAttemptId) {
    displayedAttemptId = resultAttemptId;
    viewMode = rounds.length ? "after" : "mask";
    isResultNew = true;
  }
  visibleStrokes = selectVisibleStrokes();
  updateControls(config, store, brush, viewMode);
  statusBar.updateElements(store, brush);
  updateCanvas();
}

/** Return the strokes to draw over the image. */
function selectVisibleStrokes() {
  if (viewMode === "before") return [];
  const { pendingStrokes } = store;
  // Without a new hole, source, avoid and guide strokes are for a retry, which also uses the last round's strokes.
  const hasPendingHole = pendingStrokes.some(stroke => stroke.strokeType === "hole");
  const isPreparingRetry = brush.strokeType !== "hole" && !isResultNew && !hasPendingHole;
  if (!isPreparingRetry) return pendingStrokes;
  return [...store.getStrokes(store.state.lastRoundStrokeIds), ...pendingStrokes];
}

/** Update the zoom label and the cursor, and request a frame. */
function updateCanvas() {
  setText("zoom-reset", `${Math.round(viewport.zoom * 100)}%`);
  canvas.classList.toggle("panning", brush.tool === "pan" || pointerInput.isSpacePressed);
  renderer.requestFrame();
}

/** Return what the renderer should draw now. */
function getScene() {
  const { imageCache } = store;
  const { hoverPosition } = pointerInput;
  const hasCursor = hoverPosition && brush.isRound && !brush.isSamplingColor;
  return {
    image: viewMode === "after" ? imageCache.result : imageCache.original,
    filledMaskStrokes: viewMode === "mask" ? imageCache.getFilledMaskStrokes(updateCanvas) : [],
    strokes: visibleStrokes,
    activeStroke: brush.activeStroke,
    cursor: hasCursor ? { point: viewport.toImagePoint(hoverPosition), size: brush.size } : null,
  };
}

/** Display the message of `error` in the status line. */
function showError(error) {
  statusBar.setMessage(error.message, true);
  updatePage();
}

/** Make the strokes visible. The view "before" hides them. */
function revealStrokes() {
  if (viewMode === "before") viewMode = displayedAttemptId ? "after" : "mask";
  isResultNew = false;
  updatePage();
}

/** Set the guide color to that of the image point [x, y]. */
function sampleGuideColor([x, y]) {
  postJson("color", { x, y }).then(guideColor => {
    brush.setGuideColor(guideColor);
    statusBar.clearMessage();
    revealStrokes();
  }, showError);
}

/** Start the damage detector with the selected kind and sensitivity. */
function detectDamage() {
  const kind = getElement("damage-kind").value;
  const sensitivity = getElement("sensitivity").valueAsNumber;
  store.dispatchAction("detect-damage", { kind, sensitivity });
  revealStrokes();
}

/** Copy the replay commands to the clipboard. */
function copyCommands() {
  navigator.clipboard.writeText(getElement("replay-commands").textContent).then(() => {
    statusBar.setMessage("Copied. Paste it in the directory where you started inpaint paint.");
    updatePage();
  }, showError);
}

/** Give the viewport the canvas's current size. */
function resizeViewport() {
  const bounds = canvas.getBoundingClientRect();
  viewport.setCanvasSize(bounds.width, bounds.height);
  updateCanvas();
}

/** Run `action` when the button `buttonId` is clicked. A disabled button displays its reason instead. */
function bindButton(buttonId, action) {
  getElement(buttonId).onclick = () => {
    const disabledReason = getDisabledReasons(store)[buttonId];
    if (disabledReason) statusBar.setMessage(disabledReason, true);
    else action();
    updatePage();
  };
}

/** Bind the buttons that run a command. */
function bindCommandButtons() {
  for (const actionName of ["undo", "redo", "clear-strokes", "cancel-task", "save-mask"]) {
    bindButton(actionName, () => store.dispatchAction(actionName));
  }
  bindButton("fill", () => store.dispatchAction("fill", { method: getElement("method").value }));
  bindButton("retry", () => store.dispatchAction("retry", { method: getElement("method").value }));
  bindButton("save-result", () => store.dispatchAction("save-result", { displayedAttemptId }));
  bindButton("detect-damage", detectDamage);
  bindButton("copy-commands", copyCommands);
  bindButton("zoom-in", () => viewport.setZoom(viewport.zoom * ZOOM_STEP_FACTOR));
  bindButton("zoom-out", () => viewport.setZoom(viewport.zoom / ZOOM_STEP_FACTOR));
  bindButton("zoom-reset", () => viewport.setZoom(1));
  bindButton("zoom-fit", () => viewport.fitImage());
}

/** Bind the buttons that select the view, the tool and the stroke type. */
function bindModeButtons() {
  for (const button of queryElements("[data-view]")) {
    bindButton(button.id, () => {
      viewMode = button.dataset.view;
    });
  }
  for (const button of queryElements("[data-tool]")) {
    bindButton(button.id, () => {
      brush.selectTool(button.id);
      statusBar.clearMessage();
    });
  }
  for (const button of queryElements("[data-stroke-type]")) {
    bindButton(button.id, () => {
      brush.strokeType = button.dataset.strokeType;
      statusBar.clearMessage();
      revealStrokes();
    });
  }
}

/** Bind the sliders and the drop-down lists. */
function bindInputs() {
  getElement("brush-size").oninput = () => {
    brush.setSize(2 ** getElement("brush-size").valueAsNumber);
    updatePage();
  };
  getElement("method").onchange = updatePage;
  getElement("sensitivity").oninput = updatePage;
  getElement("sensitivity").onchange = detectDamage;
  getElement("damage-kind").onchange = () => {
    if (store.pendingStrokes.some(stroke => stroke.tool === DETECTOR_TOOL)) detectDamage();
  };
}

initializeControls(config);
bindCommandButtons();
bindModeButtons();
bindInputs();
registerShortcuts(brush, pointerInput, updatePage);
addEventListener("beforeunload", event => {
  if (store.state.unsavedWork || store.unsentStrokes.length) event.preventDefault();
});
new ResizeObserver(resizeViewport).observe(canvas);
resizeViewport();
brush.setSize(INITIAL_BRUSH_SIZE_CSS_PIXELS / viewport.zoom);
store.onChange = updatePage;
store.onError = showError;
updatePage();
