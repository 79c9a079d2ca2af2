// Keyboard shortcuts. A shortcut clicks its button, so that both have the same action and the same disabled state.

import { getElement, queryElements } from "./dom.js";

const SIZE_DIRECTIONS_BY_KEY = { "[": -1, "]": 1 };

/** Return the button whose shortcut is the keyboard `event`, if there is one. */
function findShortcutButton(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) {
    const buttonIdsByKey = { z: event.shiftKey ? "redo" : "undo", y: "redo", s: "save-result" };
    return getElement(buttonIdsByKey[key]);
  }
  if (event.altKey) return null;
  return queryElements("[data-key]").find(button => button.dataset.key.split(" ").includes(key));
}

/** Add the keyboard listeners. `onChange` is called when they modify `brush` or `pointerInput`. */
export function registerShortcuts(brush, pointerInput, onChange) {
  const setSpacePressed = isPressed => {
    pointerInput.isSpacePressed = isPressed;
    onChange();
  };
  addEventListener("keydown", event => {
    const button = findShortcutButton(event);
    if (button) {
      event.preventDefault();
      if (!brush.activeStroke && !button.hidden) button.click();
    } else if (event.key in SIZE_DIRECTIONS_BY_KEY) {
      brush.adjustSize(SIZE_DIRECTIONS_BY_KEY[event.key]);
      onChange();
    } else if (event.key === " " && !event.target.matches("button")) {
      event.preventDefault();
      document.activeElement.blur(); // Otherwise a focused <select> would open.
      setSpacePressed(true);
    }
  });
  addEventListener("keyup", event => {
    if (event.key === " ") setSpacePressed(false);
  });
  addEventListener("blur", () => setSpacePressed(false));
  // A clicked button loses the focus, so that Space activates only a button that was reached with the Tab key.
  addEventListener("click", event => {
    const isPointerClick = event.detail > 0;
    if (isPointerClick) event.target.closest("button")?.blur();
  });
}
