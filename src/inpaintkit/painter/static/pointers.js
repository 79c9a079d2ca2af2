// Mouse, pen and touch input on the canvas: drawing, panning, pinch zoom and palm rejection.

const WHEEL_ZOOM_RATE_PER_PIXEL = 0.002;
const PINCH_ZOOM_RATE_PER_PIXEL = 0.01;
const WHEEL_LINE_HEIGHT_PIXELS = 30;
const MAX_PINCH_DELTA_PIXELS = 30; // A larger delta with Ctrl pressed comes from a mouse wheel.
const PALM_REJECTION_MS = 400; // A touch that starts this soon after a pen event does not draw.
const PRIMARY_BUTTON = 0;
const PEN_ERASER_BUTTON = 5;

/** Translates pointer events into gestures. A position is on the canvas, and a point is in the image. */
export class PointerInput {
  hoverPosition = null;
  isSpacePressed = false;
  #positionsByPointerId = new Map(); // Of the active pointers: one, or the two fingers of a pinch.
  #activePointerType = "";
  #gesture = "none"; // Or "draw", "sample-color" or "pan".
  #lastPenEventTimeMs = -Infinity;

  /** `callbacks` has onStrokeStart(), onStrokeEnd(stroke), onSampleColor(point), and onInput() for every event. */
  constructor(canvas, viewport, brush, callbacks) {
    this.canvas = canvas;
    this.viewport = viewport;
    this.brush = brush;
    this.callbacks = callbacks;
    const handlersByEventType = {
      pointerdown: event => this.#handlePointerDown(event),
      pointermove: event => this.#handlePointerMove(event),
      pointerup: event => this.#handlePointerEnd(event),
      pointercancel: event => this.#handlePointerEnd(event),
      pointerleave: () => { this.hoverPosition = null; },
      wheel: event => this.#handleWheel(event),
      contextmenu: event => event.preventDefault(),
    };
    for (const [eventType, handleEvent] of Object.entries(handlersByEventType)) {
      canvas.addEventListener(eventType, event => {
        if (event.pointerType === "pen") this.#lastPenEventTimeMs = event.timeStamp;
        handleEvent(event);
        callbacks.onInput();
      }, { passive: false });
    }
  }

  /** Return the position of `event` on the canvas, in CSS pixels. */
  #getCanvasPosition(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** Return the point of `event` in image pixels. */
  #getImagePoint(event) {
    return this.viewport.toImagePoint(this.#getCanvasPosition(event));
  }

  /** Start a gesture, unless a mouse, a pen or a pinch is already active. A pen or mouse overrides touches. */
  #handlePointerDown(event) {
    const isTouch = event.pointerType === "touch";
    this.#positionsByPointerId.delete(event.pointerId); // In case the browser did not report its release.
    const activeCount = this.#positionsByPointerId.size;
    const isMouseOrPenActive = activeCount > 0 && this.#activePointerType !== "touch";
    const isThirdFinger = isTouch && activeCount > 1;
    if (isMouseOrPenActive || isThirdFinger) return;
    this.brush.cancelStroke(); // An active touch was the first finger of a pinch, or a palm before the pen.
    if (!isTouch) this.#positionsByPointerId.clear();
    this.#positionsByPointerId.set(event.pointerId, this.#getCanvasPosition(event));
    this.#activePointerType = event.pointerType;
    this.#gesture = this.#classifyGesture(event);
    this.canvas.setPointerCapture(event.pointerId);
    if (this.#gesture !== "draw") return;
    const strokeOptions = { connectsToPrevious: event.shiftKey, isEraser: event.button === PEN_ERASER_BUTTON };
    this.brush.startStroke(this.#getImagePoint(event), strokeOptions);
    this.callbacks.onStrokeStart();
  }

  /** Return the gesture that the pointerdown `event` starts. */
  #classifyGesture(event) {
    if (this.#positionsByPointerId.size > 1) return "pan";
    const isPalm = event.pointerType === "touch" && event.timeStamp - this.#lastPenEventTimeMs < PALM_REJECTION_MS;
    if (isPalm) return "none";
    if (event.button === PEN_ERASER_BUTTON) return "draw";
    if (this.brush.tool === "pan" || this.isSpacePressed || event.button !== PRIMARY_BUTTON) return "pan";
    return this.brush.isSamplingColor ? "sample-color" : "draw";
  }

  /** Track the hover position, and continue a pan or a stroke. */
  #handlePointerMove(event) {
    if (event.pointerType !== "touch") this.hoverPosition = this.#getCanvasPosition(event);
    if (!this.#positionsByPointerId.has(event.pointerId)) return;
    const previousPositions = [...this.#positionsByPointerId.values()];
    this.#positionsByPointerId.set(event.pointerId, this.#getCanvasPosition(event));
    if (this.#gesture === "pan") {
      this.#applyPanAndPinch(previousPositions, [...this.#positionsByPointerId.values()]);
    } else if (this.#gesture === "draw") {
      // A browser dispatches one event for each frame, which holds the intermediate positions.
      const coalescedEvents = event.getCoalescedEvents?.() ?? [];
      for (const moveEvent of coalescedEvents.length ? coalescedEvents : [event]) {
        this.brush.extendStroke(this.#getImagePoint(moveEvent));
      }
    }
  }

  /** Pan and zoom so that the image follows one or two pointers from `previousPositions` to `positions`. */
  #applyPanAndPinch(previousPositions, positions) {
    const midpoint = getMidpoint(positions);
    const distance = getDistance(positions);
    const previousDistance = getDistance(previousPositions);
    this.viewport.panImage(getMidpoint(previousPositions), midpoint);
    if (previousDistance && distance) this.viewport.setZoom(this.viewport.zoom * distance / previousDistance, midpoint);
  }

  /** Complete the gesture on pointerup or pointercancel. */
  #handlePointerEnd(event) {
    const wasActive = this.#positionsByPointerId.delete(event.pointerId);
    if (!wasActive) return;
    if (event.type === "pointercancel" && this.#activePointerType === "touch") {
      this.brush.cancelStroke(); // The system classified the touch as a palm or as a system gesture.
    } else if (this.#gesture === "sample-color") {
      this.callbacks.onSampleColor(this.#getImagePoint(event));
    } else if (this.#gesture === "draw") {
      const stroke = this.brush.finishStroke();
      if (stroke) this.callbacks.onStrokeEnd(stroke);
    }
  }

  /** Zoom around the pointer. A touchpad pinch arrives as a wheel event with Ctrl pressed. */
  #handleWheel(event) {
    event.preventDefault();
    const deltaPixels = event.deltaY * (event.deltaMode ? WHEEL_LINE_HEIGHT_PIXELS : 1);
    const isPinch = event.ctrlKey && Math.abs(deltaPixels) < MAX_PINCH_DELTA_PIXELS;
    const zoomRate = isPinch ? PINCH_ZOOM_RATE_PER_PIXEL : WHEEL_ZOOM_RATE_PER_PIXEL;
    this.viewport.setZoom(this.viewport.zoom * Math.exp(-deltaPixels * zoomRate), this.#getCanvasPosition(event));
  }
}

/** Return the midpoint of one or two `positions`. */
function getMidpoint(positions) {
  const [firstX, firstY] = positions[0];
  const [lastX, lastY] = positions.at(-1);
  return [(firstX + lastX) / 2, (firstY + lastY) / 2];
}

/** Return the distance between two `positions`, or 0 for one. */
function getDistance(positions) {
  const [firstX, firstY] = positions[0];
  const [lastX, lastY] = positions.at(-1);
  return Math.hypot(firstX - lastX, firstY - lastY);
}
