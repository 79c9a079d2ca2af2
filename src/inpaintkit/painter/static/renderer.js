// Draws the image, the strokes and the cursor. Every canvas has the size of the viewport, not of the image.

import { STROKE_STYLES, StrokeLayer, resetCanvas } from "./layer.js";

const MIN_NEAREST_NEIGHBOR_ZOOM = 3; // From this zoom on, pixels are drawn as squares.
const VIEW_DEBOUNCE_MS = 120;
const CURSOR_OUTLINES = [{ color: "#0009", width: 3 }, { color: "#fff", width: 1 }]; // Widths in CSS pixels.

/** Renders the scene onto the page's canvas, at most once for each animation frame. */
export class Renderer {
  #filledMaskLayer = new StrokeLayer("hole");
  #strokeLayers = Object.keys(STROKE_STYLES).map(strokeType => new StrokeLayer(strokeType));
  #frameRequestId = 0;
  #previousTransformText = "";
  #debounceTimerId = 0;

  /** `getScene` returns the current {image, filledMaskStrokes, strokes, activeStroke, cursor}. */
  constructor(canvas, viewport, getScene) {
    this.canvas = canvas;
    this.viewport = viewport;
    this.getScene = getScene;
  }

  /** Schedule a frame, unless one is already scheduled. */
  requestFrame() {
    this.#frameRequestId ||= requestAnimationFrame(() => this.#drawFrame());
  }

  /** Draw the whole scene. */
  #drawFrame() {
    this.#frameRequestId = 0;
    const scene = this.getScene();
    const { transform, canvasSize, imageSize, zoom } = this.viewport;
    const [width, height] = canvasSize.map(length => Math.max(Math.round(length * devicePixelRatio), 1));
    const context = resetCanvas(this.canvas, { width, height });
    const { fullBitmap, reducedBitmap, reducedScale } = scene.image;
    context.setTransform(transform);
    context.imageSmoothingEnabled = zoom < MIN_NEAREST_NEIGHBOR_ZOOM && !Number.isInteger(transform.a);
    context.drawImage(transform.a <= reducedScale ? reducedBitmap : fullBitmap, 0, 0, ...imageSize);
    this.#drawLayers(context, transform, scene);
    if (scene.cursor) this.#drawCursor(context, scene.cursor);
  }

  /** Draw the mask of the filled holes and the strokes of each type, clipped to the image. */
  #drawLayers(context, transform, { filledMaskStrokes, strokes, activeStroke }) {
    const isViewMoving = this.#detectViewMotion(transform);
    context.save();
    context.rect(0, 0, ...this.viewport.imageSize);
    context.clip();
    this.#filledMaskLayer.drawStrokes(context, transform, filledMaskStrokes, null, isViewMoving);
    for (const layer of this.#strokeLayers) {
      const layerStrokes = strokes.filter(stroke => stroke.strokeType === layer.strokeType);
      const layerActiveStroke = activeStroke?.strokeType === layer.strokeType ? activeStroke : null;
      layer.drawStrokes(context, transform, layerStrokes, layerActiveStroke, isViewMoving);
    }
    context.restore();
  }

  /** Return whether `transform` changed in the last `VIEW_DEBOUNCE_MS`. A frame follows when it stops changing. */
  #detectViewMotion(transform) {
    if (`${transform}` !== this.#previousTransformText) {
      this.#previousTransformText = `${transform}`;
      clearTimeout(this.#debounceTimerId);
      this.#debounceTimerId = setTimeout(() => {
        this.#debounceTimerId = 0;
        this.requestFrame();
      }, VIEW_DEBOUNCE_MS);
    }
    return this.#debounceTimerId !== 0;
  }

  /** Draw the outline of a brush of diameter `size` around `point`, both in image pixels. */
  #drawCursor(context, { point, size }) {
    context.beginPath();
    context.arc(...point, size / 2, 0, 2 * Math.PI);
    for (const { color, width } of CURSOR_OUTLINES) {
      context.strokeStyle = color;
      context.lineWidth = width / this.viewport.zoom;
      context.stroke();
    }
  }
}
