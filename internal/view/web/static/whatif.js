// Each row of the what-if form shows only the fields that its kind of change takes.
import { byId } from './dom.js';

const form = byId('changes', HTMLFormElement);

/**
 * @param {Element} row
 * @param {boolean} chosen Whether the user has just chosen its kind.
 */
function fit(row, chosen) {
  const kind = row.querySelector('select')?.selectedOptions[0]?.dataset;
  const [value, factor, ranks] = row.querySelectorAll('input');
  if (!kind || !value || !factor?.parentElement || !ranks?.parentElement) return;
  // A region's name is no use as a latency, but is worth keeping from a speed-up to a balance.
  if (chosen && value.placeholder !== kind.example) value.value = '';
  value.hidden = !kind.takes;
  value.placeholder = kind.example ?? '';
  value.setAttribute('list', `${kind.takes}-names`);
  factor.parentElement.hidden = !('factor' in kind);
  ranks.parentElement.hidden = !('ranks' in kind);
}

form.addEventListener('change', ({ target }) => {
  if (target instanceof HTMLSelectElement && target.parentElement) fit(target.parentElement, true);
});

// After Back, the browser puts back what was chosen.
addEventListener('pageshow', () => form.querySelectorAll('.change').forEach((row) => fit(row, false)));
