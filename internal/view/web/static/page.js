// What every page does. An element with an id and data-refresh is fetched anew until it lacks that
// attribute, a form with data-submit is sent when it changes, and one with data-confirm asks first.
import { byId, say, unreachable } from './dom.js';

/** @type {Record<string, number>} The milliseconds between two fetches, by the value of data-refresh. */
const refreshGaps = { '': 700, seldom: 3000, often: 300 };
let timer = 0;

/**
 * Makes a node like another, in place, so that what stays the same keeps its focus and its ticks.
 * @param {Node} node
 * @param {Node} fresh
 */
function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element && fresh instanceof Element) || node.tagName !== fresh.tagName) {
    node.parentNode?.replaceChild(fresh, node);
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  const id = (/** @type {Node} */ child) => child instanceof Element ? child.id : '';
  const children = [...fresh.childNodes];
  for (const own of [...node.children]) if (own.id && !children.some((child) => id(child) === own.id)) own.remove();
  children.forEach((child, i) => {
    const own = [...node.childNodes].slice(i).find((other) => id(other) === id(child) && (id(child) || other === node.childNodes[i]));
    if (own !== node.childNodes[i] || !own) node.insertBefore(own ?? child, node.childNodes[i] ?? null);
    if (own) morph(own, child);
  });
  while (node.childNodes.length > children.length) node.lastChild?.remove();
}

/** @param {Document} page */
function showLocalTimes(page) {
  for (const time of page.querySelectorAll('time')) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' });
  }
}

/**
 * Brings an element up to date, or loads the page anew if that no longer has it.
 * @param {Element} part
 */
export async function refresh(part) {
  clearTimeout(timer);
  try {
    const response = await fetch(location.href);
    if (response.status >= 500) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), 'text/html');
    const fresh = page.getElementById(part.id);
    if (!fresh) return location.reload();
    showLocalTimes(page);
    morph(part, fresh);
    part.dispatchEvent(new Event('refreshed', { bubbles: true }));
    say('offline', '');
  } catch {
    say('offline', unreachable);
  }
  refreshLater();
}

function refreshLater() {
  const part = document.querySelector('[data-refresh]');
  clearTimeout(timer);
  if (part && !document.hidden) timer = setTimeout(refresh, refreshGaps[part.getAttribute('data-refresh') ?? ''], part);
}

document.addEventListener('visibilitychange', refreshLater);

byId('theme', HTMLButtonElement).addEventListener('click', () => {
  const chosen = document.documentElement.dataset;
  const dark = chosen.theme ? chosen.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  chosen.theme = dark ? 'light' : 'dark';
  document.cookie = `theme=${chosen.theme}; path=/; max-age=31536000; samesite=lax`;
  dispatchEvent(new Event('theme'));
});

addEventListener('change', ({ target }) => {
  const form = target instanceof Element && target.closest('form');
  if (!form || !form.hasAttribute('data-submit')) return;
  // Arrow keys change a list one step at a time, so it must keep the focus on the next page.
  sessionStorage.setItem('focus', target.id);
  form.requestSubmit();
});

addEventListener('submit', (event) => {
  const question = event.target instanceof HTMLFormElement && event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// After Back, such a form must show what its page was made from, and not the choice that led away from it.
for (const form of document.forms) {
  if (!form.hasAttribute('data-submit')) continue;
  form.autocomplete = 'off';
  addEventListener('pageshow', () => form.reset());
}

document.getElementById(sessionStorage.getItem('focus') ?? '')?.focus();
sessionStorage.removeItem('focus');
showLocalTimes(document);
refreshLater();
