/**
 * Finds an element that the page's template always has.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page lacks the element ${id}`);
  return found;
}

/**
 * Makes an element. Strings become text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Shows words in an element, or hides it if there are none.
 * @param {string} id
 * @param {string} words
 */
export function say(id, words) {
  const place = byId(id, HTMLElement);
  if (place.textContent !== words) place.textContent = words;
  place.hidden = !words;
}

export const unreachable = 'The server does not answer. Is longpole still running?';
