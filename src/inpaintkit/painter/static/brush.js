// The settings of the selected tool, and the stroke that is being drawn.

const MAX_SIZE_PIXELS = 1024;
const SIZE_STEP_FACTOR = 1.2;
const COORDINATE_STEPS_PER_PIXEL = 100;
const ROUND_TOOLS = ["brush", "eraser"];
const ADDITIVE_TOOLS = ["brush", "lasso", "rectangle"];
const MIN_POINT_COUNTS = { rectangle: 2, lasso: 3 }; // Other tools need one point.

/** The drawing state. Points are [x, y] in image pixels. */
export class Brush {
  tool = "brush";
  strokeType = "hole";
  size = 1; // The diameter, in image pixels.
  guideColor = null; // {displayColor, channelValues}
  activeStroke = null;
  #previousEndPoint = null;
  #toolBeforeEyedropper = "brush";

  /** Whether the tool has a circular tip. */
  get isRound() {
    return ROUND_TOOLS.includes(this.tool);
  }

  /** Whether a click samples a color. A guide stroke needs one before it can be drawn. */
  get isSamplingColor() {
    const needsGuideColor = this.strokeType === "guide" && !this.guideColor && this.tool !== "eraser";
    return this.tool === "eyedropper" || needsGuideColor;
  }

  /** Select `tool`, and remember which tool to restore after the eyedropper. */
  selectTool(tool) {
    if (tool === "eyedropper" && ADDITIVE_TOOLS.includes(this.tool)) this.#toolBeforeEyedropper = this.tool;
    this.tool = tool;
  }

  /** Switch to drawing guide strokes with `guideColor`. */
  setGuideColor(guideColor) {
    this.guideColor = guideColor;
    this.strokeType = "guide";
    if (this.tool === "eyedropper") this.tool = this.#toolBeforeEyedropper;
  }

  /** Set the diameter to `size`, rounded and clamped. */
  setSize(size) {
    this.size = Math.min(Math.max(Math.round(size), 1), MAX_SIZE_PIXELS);
  }

  /** Enlarge (`direction` 1) or shrink (-1) the brush by at least one pixel. */
  adjustSize(direction) {
    const difference = Math.abs(this.size * SIZE_STEP_FACTOR ** direction - this.size);
    this.setSize(this.size + direction * Math.max(difference, 1));
  }

  /** Start a stroke at `point`. With `connectsToPrevious`, it starts with a line from the previous stroke's end. */
  startStroke(point, { connectsToPrevious, isEraser }) {
    const tool = isEraser ? "eraser" : this.tool;
    const startsWithLine = connectsToPrevious && ROUND_TOOLS.includes(tool) && this.#previousEndPoint;
    const points = startsWithLine ? [this.#previousEndPoint] : [];
    const colorFields = this.strokeType === "guide" ? this.guideColor : null;
    this.activeStroke = { tool, strokeType: this.strokeType, size: this.size, points, ...colorFields };
    this.extendStroke(point);
  }

  /** Append `point` to the active stroke. For a rectangle, it replaces the second corner. */
  extendStroke(point) {
    const { tool, size, points } = this.activeStroke;
    // A 1-pixel brush snaps to a pixel's center, so that it covers that pixel.
    const snapsToCenter = size === 1 && ROUND_TOOLS.includes(tool);
    const index = tool === "rectangle" ? Math.min(points.length, 1) : points.length;
    points[index] = point.map(snapsToCenter ? snapToPixelCenter : roundCoordinate);
  }

  /** End the active stroke and return it, or return null if it has too few points to cover anything. */
  finishStroke() {
    const stroke = this.activeStroke;
    this.activeStroke = null;
    this.#previousEndPoint = stroke.points.at(-1);
    return stroke.points.length >= (MIN_POINT_COUNTS[stroke.tool] ?? 1) ? stroke : null;
  }

  /** Discard the active stroke. */
  cancelStroke() {
    this.activeStroke = null;
  }
}

/** Return the center of the pixel that contains `coordinate`. */
function snapToPixelCenter(coordinate) {
  return Math.floor(coordinate) + 0.5;
}

/** Return `coordinate` at the precision that is sent to the server. */
function roundCoordinate(coordinate) {
  return Math.round(coordinate * COORDINATE_STEPS_PER_PIXEL) / COORDINATE_STEPS_PER_PIXEL;
}
