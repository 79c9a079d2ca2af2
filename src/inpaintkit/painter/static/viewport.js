// The mapping between the image and the canvas. Points and sizes are [x, y] arrays; those on the canvas are CSS pixels.

const FIT_MARGIN_CSS_PIXELS = 12;
const MIN_ZOOM = 0.01;
const MAX_ZOOM = 64;

/** The zoom and the pan offset of an image of `width` × `height` pixels. */
export class Viewport {
  zoom = 1;
  canvasSize = [0, 0];
  #center = [0, 0]; // The image point that is at the center of the canvas.
  #isFitted = true;

  constructor(width, height) {
    this.imageSize = [width, height];
  }

  /** The canvas position of the image's top-left corner. It is rounded to a device pixel, so that 100% is sharp. */
  get imageOrigin() {
    const exactOrigin = this.canvasSize.map((length, axis) => length / 2 - this.#center[axis] * this.zoom);
    return exactOrigin.map(coordinate => Math.round(coordinate * devicePixelRatio) / devicePixelRatio);
  }

  /** The matrix from image pixels to device pixels. */
  get transform() {
    const scale = this.zoom * devicePixelRatio;
    const [left, top] = this.imageOrigin;
    return new DOMMatrix([scale, 0, 0, scale, left * devicePixelRatio, top * devicePixelRatio]);
  }

  /** Return the image point at `canvasPosition`. */
  toImagePoint(canvasPosition) {
    return this.imageOrigin.map((origin, axis) => (canvasPosition[axis] - origin) / this.zoom);
  }

  /** Set the size of the canvas. An image that was fully visible stays so. */
  setCanvasSize(width, height) {
    const wasFullyVisible = this.#isImageFullyVisible();
    this.canvasSize = [width, height];
    if (this.#isFitted || (wasFullyVisible && !this.#isImageFullyVisible())) this.fitImage();
  }

  /** Center the image, at the largest zoom at which it fits the canvas. */
  fitImage() {
    const zooms = this.imageSize.map((length, axis) => (this.canvasSize[axis] - 2 * FIT_MARGIN_CSS_PIXELS) / length);
    this.zoom = Math.max(Math.min(...zooms), MIN_ZOOM);
    this.#center = this.imageSize.map(length => length / 2);
    this.#isFitted = true;
  }

  /** Set the zoom, within its limits. The image point at the canvas position `anchor` does not move. */
  setZoom(requestedZoom, anchor = this.canvasSize.map(length => length / 2)) {
    const zoom = Math.min(Math.max(requestedZoom, MIN_ZOOM), MAX_ZOOM);
    const inverseZoomDifference = 1 / this.zoom - 1 / zoom;
    const anchorOffset = anchor.map((coordinate, axis) => coordinate - this.canvasSize[axis] / 2);
    this.#center = this.#center.map((coordinate, axis) => coordinate + anchorOffset[axis] * inverseZoomDifference);
    this.zoom = zoom;
    this.#isFitted = false;
  }

  /** Move the image point at the canvas position `start` to `end`. */
  panImage(start, end) {
    this.#center = this.#center.map((coordinate, axis) => coordinate - (end[axis] - start[axis]) / this.zoom);
    this.#isFitted = false;
  }

  /** Return whether the image lies entirely inside the canvas. */
  #isImageFullyVisible() {
    return this.imageOrigin.every(
      (origin, axis) => origin >= 0 && origin + this.imageSize[axis] * this.zoom <= this.canvasSize[axis],
    );
  }
}
