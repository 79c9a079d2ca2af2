// The status line, the progress bar and the notifications.

import { createElement, getElement, setText } from "./dom.js";

const MESSAGES_BY_TASK_KIND = { fill: "Filling…", detection: "Looking for damage…", save: "Saving…" };
const COMPILING_MESSAGE = " The first use of a method compiles it, which takes longer.";
const HINTS_BY_STROKE_TYPE = {
  hole: "Paint over what should go, then fill. Scroll or pinch to zoom; hold Space to pan.",
  source: "Paint where the fill should copy from, then fill or try again.",
  avoid: "Paint what the fill must not copy, then fill or try again.",
  guide: "Sketch inside the hole what it should show, then fill or try again.",
};
const EYEDROPPER_HINT = "Click the image to pick a color for the guide.";

/** Displays the messages of the page and of the server. */
export class StatusBar {
  #localStatus = null; // A message from the page. The server's next status replaces it.
  #serverStatusNumber = 0;
  #dismissedNotifications = new Set();
  #displayedNotificationsKey = "";

  /** Set the page's message, which the next update displays. */
  setMessage(text, isError = false) {
    this.#localStatus = { text, isError };
  }

  /** Replace the last message with the hint for the selected tool. */
  clearMessage() {
    this.setMessage("");
  }

  /** Update the status line, the progress bar and the notifications from the store and `brush`. */
  updateElements({ state: { status, task, notifications }, isConnected }, brush) {
    if (isConnected && status.sequenceNumber !== this.#serverStatusNumber) this.#localStatus = null;
    this.#serverStatusNumber = isConnected ? status.sequenceNumber : 0;
    const { text, isError } = this.#selectStatus(status, task);
    const hint = brush.isSamplingColor ? EYEDROPPER_HINT : HINTS_BY_STROKE_TYPE[brush.strokeType];
    setText("status", capitalizeText(text) || hint);
    getElement("status").classList.toggle("error", isError);
    updateProgressBar(task);
    this.#updateNotifications(notifications.filter(text => !this.#dismissedNotifications.has(text)));
  }

  /** Return the {text, isError} with the highest priority: of the page, the running task, or the server. */
  #selectStatus(serverStatus, task) {
    if (this.#localStatus?.text) return this.#localStatus;
    if (task) {
      const text = MESSAGES_BY_TASK_KIND[task.kind] + (task.isCompiling ? COMPILING_MESSAGE : "");
      return { text, isError: false };
    }
    return this.#localStatus ?? serverStatus;
  }

  /** Rebuild the list if `notifications` differ from those that it was last built from. */
  #updateNotifications(notifications) {
    const key = notifications.join();
    if (key === this.#displayedNotificationsKey) return;
    this.#displayedNotificationsKey = key;
    getElement("notifications").replaceChildren(...notifications.map(text => this.#createNotificationItem(text)));
  }

  /** Return a list item with `text` and a button that dismisses it. */
  #createNotificationItem(text) {
    const dismissButton = createElement("button", { ariaLabel: "Dismiss" }, "×");
    const item = createElement("li", {}, capitalizeText(text), dismissButton);
    dismissButton.onclick = () => {
      this.#dismissedNotifications.add(text);
      item.remove();
    };
    return item;
  }
}

/** Display the progress of `task`, which may be null. The bar is indeterminate until the task reports progress. */
function updateProgressBar(task) {
  const progressBar = getElement("progress");
  progressBar.hidden = !task;
  if (task?.completedFraction) progressBar.value = task.completedFraction;
  else progressBar.removeAttribute("value");
}

/** Return `text` with its first character in upper case. */
function capitalizeText(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
