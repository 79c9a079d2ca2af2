// Helpers for finding, creating and updating DOM elements.

/** Return the element with `id`. */
export function getElement(id) {
  return document.getElementById(id);
}

/** Return an array of the elements that match `selector`. */
export function queryElements(selector) {
  return [...document.querySelectorAll(selector)];
}

/** Return a new element with `properties` and `children`. */
export function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Set the text of the element `id`, if it differs. Rewriting it would clear a selection and alert a screen reader. */
export function setText(id, text) {
  const element = getElement(id);
  if (element.textContent !== text) element.textContent = text;
}
