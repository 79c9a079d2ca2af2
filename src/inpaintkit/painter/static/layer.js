// A cached rendering of the strokes of one type, so that the cost of a frame does not depend on their number.

export const STROKE_STYLES = {
  hole: { color: "#ff2d95", opacity: 0.55 },
  source: { color: "#2fe07a", opacity: 0.4 },
  avoid: { color: "#3d8bff", opacity: 0.5 },
  guide: { color: "transparent", opacity: 0.9 }, // Each guide stroke has a `displayColor`.
};
const LASSO_OUTLINE_WIDTH_CSS_PIXELS = 2;

/** An offscreen canvas that holds the strokes of `strokeType`. */
export class StrokeLayer {
  #cacheCanvas = new OffscreenCanvas(1, 1);
  #scratchCanvas = new OffscreenCanvas(1, 1);
  #cachedStrokes = [];
  #cachedTransform = new DOMMatrix();

  constructor(strokeType) {
    this.strokeType = strokeType;
  }

  /** Composite `strokes` and `activeStroke` onto `context`. While `isViewMoving`, the cache is only transformed. */
  drawStrokes(context, transform, strokes, activeStroke, isViewMoving) {
    if (!strokes.length && !activeStroke) return;
    const isCachePrefix = this.#cachedStrokes.every((stroke, index) => stroke === strokes[index]);
    const isCacheComplete = isCachePrefix && strokes.length === this.#cachedStrokes.length;
    if (isViewMoving && !activeStroke && isCacheComplete) {
      context.setTransform(transform.multiply(this.#cachedTransform.inverse()));
    } else {
      this.#updateCache(context.canvas, transform, strokes, isCachePrefix);
      context.setTransform(new DOMMatrix());
    }
    context.globalAlpha = STROKE_STYLES[this.strokeType].opacity;
    context.drawImage(activeStroke ? this.#renderWithActiveStroke(activeStroke) : this.#cacheCanvas, 0, 0);
    context.globalAlpha = 1;
  }

  /** Draw the strokes that the cache lacks, or all of them if the view or an earlier stroke has changed. */
  #updateCache(targetCanvas, transform, strokes, isCachePrefix) {
    const isSameView = hasSameSize(this.#cacheCanvas, targetCanvas) && `${transform}` === `${this.#cachedTransform}`;
    const isIncremental = isCachePrefix && isSameView;
    const context = isIncremental ? this.#cacheCanvas.getContext("2d") : resetCanvas(this.#cacheCanvas, targetCanvas);
    const startIndex = isIncremental ? this.#cachedStrokes.length : 0;
    context.setTransform(transform);
    for (const stroke of strokes.slice(startIndex)) drawStroke(context, stroke);
    this.#cachedStrokes = strokes;
    this.#cachedTransform = transform;
  }

  /** Return a canvas with the cached strokes and `activeStroke`. */
  #renderWithActiveStroke(activeStroke) {
    const context = resetCanvas(this.#scratchCanvas, this.#cacheCanvas);
    context.drawImage(this.#cacheCanvas, 0, 0);
    context.setTransform(this.#cachedTransform);
    drawStroke(context, activeStroke);
    if (activeStroke.tool === "lasso") { // Its first points enclose no area, so they need an outline.
      context.lineWidth = LASSO_OUTLINE_WIDTH_CSS_PIXELS * devicePixelRatio / this.#cachedTransform.a;
      context.stroke();
    }
    return this.#scratchCanvas;
  }
}

/** Clear `canvas`, resize it to `width` and `height`, and return its 2D context. */
export function resetCanvas(canvas, { width, height }) {
  if (!hasSameSize(canvas, { width, height })) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  return context;
}

/** Return whether `first` and `second` have the same width and height. */
function hasSameSize(first, second) {
  return first.width === second.width && first.height === second.height;
}

/** Draw one stroke, at full opacity. It has either `points` or a `maskBitmap`. */
function drawStroke(context, { tool, strokeType, size, points, displayColor, maskBitmap }) {
  const isEraser = tool === "eraser";
  const color = isEraser ? "black" : displayColor || STROKE_STYLES[strokeType].color;
  context.globalCompositeOperation = isEraser ? "destination-out" : "source-over";
  context.fillStyle = color;
  context.strokeStyle = color;
  context.beginPath();
  if (maskBitmap) {
    drawMask(context, maskBitmap);
  } else if (tool === "rectangle") {
    const [left, top, right, bottom] = [...points[0], ...points.at(-1)].map(Math.round);
    context.fillRect(left, top, right - left, bottom - top);
  } else if (tool === "lasso") {
    for (const point of points) context.lineTo(...point);
    context.fill();
  } else {
    drawPolyline(context, points, size);
  }
}

/** Draw the opaque pixels of `maskBitmap` in the current fill color. */
function drawMask(context, maskBitmap) {
  context.imageSmoothingEnabled = context.getTransform().a < 1;
  context.imageSmoothingQuality = "high"; // Otherwise small holes disappear at a low zoom.
  context.drawImage(maskBitmap, 0, 0);
  context.globalCompositeOperation = "source-atop";
  context.fillRect(0, 0, maskBitmap.width, maskBitmap.height);
}

/** Draw a line of `lineWidth` through `points`, with round caps and joins. */
function drawPolyline(context, points, lineWidth) {
  context.arc(...points[0], lineWidth / 2, 0, 2 * Math.PI); // A line of zero length would draw nothing.
  context.fill();
  Object.assign(context, { lineWidth, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  for (const point of points) context.lineTo(...point);
  context.stroke();
}
