// The list of jobs: uploads, and choosing two to compare.
import { byId, element, unreachable } from './dom.js';
import { refresh } from './page.js';

const picker = byId('file', HTMLInputElement);
const drop = byId('drop', HTMLElement);
const uploads = byId('uploads', HTMLElement);

/** @param {string} words */
function complain(words) {
  uploads.append(element('p', { className: 'notice', role: 'alert' }, words));
}

/**
 * Only XMLHttpRequest tells how far an upload has come.
 * @param {File} file
 */
function upload(file) {
  const request = new XMLHttpRequest();
  const progress = element('progress', { value: 0, ariaLabel: 'Uploaded' });
  const row = element('p', { className: 'controls' }, `Uploading ${file.name}`, progress,
    element('button', { onclick: () => request.abort() }, 'Stop'));
  uploads.append(row);
  request.upload.onprogress = ({ loaded, total }) => { progress.value = loaded / (total || 1); };
  request.onloadend = () => row.remove();
  request.onerror = () => complain(`${file.name} was not uploaded: it may be too large or unreadable. ${unreachable}`);
  request.onload = () => {
    if (request.status < 300) refresh(byId('jobs', HTMLElement));
    else complain(`${file.name} was refused: ${request.response?.error ?? request.statusText}`);
  };
  request.responseType = 'json';
  request.open('POST', `${picker.dataset.to}?filename=${encodeURIComponent(file.name)}`);
  request.setRequestHeader('Content-Type', 'application/octet-stream');
  request.send(file);
}

function clearComplaints() {
  for (const old of uploads.querySelectorAll('.notice')) old.remove();
}

picker.addEventListener('change', () => {
  clearComplaints();
  for (const file of picker.files ?? []) upload(file);
  picker.value = '';
});

// The whole page takes a drop, or a near miss would make the browser open the file.
addEventListener('dragover', (event) => {
  event.preventDefault();
  drop.classList.add('over');
});
addEventListener('dragleave', () => drop.classList.remove('over'));
addEventListener('drop', (event) => {
  event.preventDefault();
  drop.classList.remove('over');
  clearComplaints();
  for (const item of event.dataTransfer?.items ?? []) {
    const file = item.getAsFile();
    if (file && item.webkitGetAsEntry()?.isDirectory) complain(`${file.name} is a folder. Pack it first: tar czf run.tar.gz FOLDER`);
    else if (file) upload(file);
  }
});

/** @returns {HTMLInputElement[]} */
const ticked = () => [.../** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll('input[name=job]:checked'))];

function allowComparing() {
  document.getElementById('compare-button')?.toggleAttribute('disabled', ticked().length !== 2);
  document.getElementById('scaling-button')?.toggleAttribute('disabled', ticked().length < 2);
}

for (const event of ['change', 'refreshed', 'pageshow']) addEventListener(event, allowComparing);

// The list has the newest job first, but a comparison goes from the older to the newer.
addEventListener('formdata', (event) => {
  if (!(event instanceof FormDataEvent && event.formData.has('job'))) return;
  event.formData.delete('job');
  for (const box of ticked().reverse()) event.formData.append('job', box.value);
});
