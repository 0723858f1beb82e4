// The list of jobs: ticks, which last across its pages and searches, and ending a job without leaving the page.
import { byId, element } from './dom.js';
import { refresh } from './page.js';
import { complain, post, reason } from './upload.js';

/** @typedef {{ id: string, title: string, submitted: number }} Tick */

const storageKey = `ticks ${document.getElementById('user')?.dataset.user ?? ''}`;

/** @returns {Tick[]} oldest job first, as a comparison goes from the older to the newer */
const ticks = () => JSON.parse(sessionStorage.getItem(storageKey) ?? '[]');

/** @param {Tick[]} all */
function setTicks(all) {
  sessionStorage.setItem(storageKey, JSON.stringify(all.sort((a, b) => a.submitted - b.submitted)));
  showTicks();
}

/** @param {string} id */
const without = (id) => ticks().filter((tick) => tick.id !== id);

function tickBoxes() {
  const ids = ticks().map(({ id }) => id);
  for (const box of /** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll('input[name=job]'))) box.checked = ids.includes(box.value);
}

function showTicks() {
  const all = ticks();
  const chips = all.map(({ id, title }) =>
    element('button', { className: 'chip', title: `Untick job ${id}`, ariaLabel: `Untick ${title}`, onclick: () => setTicks(without(id)) }, title));
  if (all.length > 1) chips.push(element('button', { id: 'untick', className: 'quiet', onclick: () => setTicks([]) }, 'Untick all'));
  byId('ticked', HTMLElement).replaceChildren(...chips);
  byId('tick-hint', HTMLElement).hidden = all.length > 0;
  byId('compare-button', HTMLButtonElement).disabled = all.length !== 2;
  byId('scaling-button', HTMLButtonElement).disabled = all.length < 2;
  tickBoxes();
}

addEventListener('change', ({ target: box }) => {
  if (!(box instanceof HTMLInputElement && box.name === 'job')) return;
  const tick = { id: box.value, title: box.dataset.title ?? '', submitted: Number(box.dataset.submitted) };
  setTicks(without(tick.id).concat(box.checked ? tick : []));
});

byId('compare', HTMLFormElement).addEventListener('formdata', ({ formData }) => {
  formData.delete('job');
  for (const { id } of ticks()) formData.append('job', id);
});

addEventListener('submit', async (event) => {
  const form = event.target;
  if (event.defaultPrevented || !(form instanceof HTMLFormElement && form.dataset.job)) return;
  event.preventDefault();
  try {
    await post(form.action);
    setTicks(without(form.dataset.job));
  } catch (error) {
    complain(reason(error));
    byId('uploads', HTMLElement).scrollIntoView({ block: 'nearest' });
  }
  refresh(byId('jobs', HTMLElement));
});

addEventListener('refreshed', tickBoxes);
addEventListener('pageshow', showTicks);
showTicks();
