// Uploads. The server says which files make a trace, and each trace is sent in turn.
import { byId, element, unreachable } from './dom.js';
import { refresh } from './page.js';
import { tar } from './tar.js';

/** @typedef {[string, File]} Chosen a file with its path */
/** @typedef {{ filename: string, name: string, files: string[] }} Upload */

const picker = byId('file', HTMLInputElement);
const drop = byId('drop', HTMLElement);
const uploads = byId('uploads', HTMLElement);
const signedOut = 'You are no longer signed in. Load the page again.';
/** Each upload waits for the one before, which leaves connections free for the list. */
let queue = Promise.resolve();
let underWay = 0;

/**
 * @param {string} words
 * @param {string} className
 */
export function complain(words, className = 'notice') {
  uploads.append(element('p', { className, role: 'alert' }, words));
}

/**
 * Posts without leaving the page. It throws an error that is fit to show.
 * @param {string} address
 * @param {string} [body]
 */
export async function post(address, body) {
  const response = await fetch(address, { method: 'POST', body, headers: { Accept: 'application/json' }, redirect: 'manual' })
    .catch(() => { throw new Error(unreachable); });
  if (response.type === 'opaqueredirect') return null;
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(response.status === 401 ? signedOut : answer?.error ?? `The server answers with status ${response.status}.`);
  return answer;
}

/** @param {unknown} error */
export const reason = (error) => error instanceof Error ? error.message : String(error);

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/**
 * Only XMLHttpRequest tells how far an upload has come.
 * @param {Upload} upload
 * @param {Blob} body
 */
function enqueue({ filename, name, files }, body) {
  const request = new XMLHttpRequest();
  const title = name || filename;
  const progress = element('progress', { value: 0, ariaLabel: 'Uploaded' });
  const row = element('p', { className: 'controls upload' }, `Uploading ${title}`,
    element('span', { className: 'muted' }, `${files.length > 1 ? `${files.length.toLocaleString('en')} files, ` : ''}${size(body.size)}`),
    progress, element('button', { onclick: () => { request.abort(); row.remove(); } }, 'Stop'));
  uploads.append(row);
  request.upload.onprogress = ({ loaded, total }) => { progress.value = loaded / (total || 1); };
  request.onerror = () => complain(`${title} was not uploaded: it may be too large or unreadable. ${unreachable}`);
  request.onload = () => {
    if (request.status < 300) refresh(byId('jobs', HTMLElement));
    else complain(`${title} was refused: ${request.status === 401 ? signedOut : request.response?.error ?? `status ${request.status}`}`);
  };
  queue = queue.then(() => new Promise((resolve) => {
    if (!row.isConnected) return resolve();
    request.onloadend = () => { row.remove(); resolve(); };
    request.responseType = 'json';
    request.open('POST', `${picker.dataset.to}?${new URLSearchParams({ filename, name })}`);
    request.setRequestHeader('Content-Type', 'application/octet-stream');
    request.send(body);
  }));
}

/** @param {Chosen[]} chosen */
async function sendAll(chosen) {
  const files = new Map();
  for (const [path, file] of chosen) {
    if (files.has(path)) throw new Error(`Two files are called ${path}. Take them one at a time.`);
    files.set(path, file);
  }
  /** @type {{ uploads: Upload[], others: string[] }} */
  const { uploads: all, others } = await post('/uploads/group', JSON.stringify([...files.keys()]));
  if (!all.length) throw new Error('There is no file in it that is not hidden.');
  for (const upload of all) {
    enqueue(upload, upload.files.length === 1 ? files.get(upload.files[0]) : tar(upload.files.map((path) => [path, files.get(path)])));
  }
  const shown = 8;
  const more = others.length > shown ? ` and ${(others.length - shown).toLocaleString('en')} more` : '';
  if (others.length) complain(`Left out, as by their names they belong to none of these traces: ${others.slice(0, shown).join(', ')}${more}.`, 'notice mild');
  await queue;
}

/** @param {Promise<Chosen[]> | Chosen[]} chosen */
async function take(chosen) {
  if (!underWay) for (const old of uploads.querySelectorAll('.notice')) old.remove();
  const note = byId('uploading', HTMLElement);
  underWay++;
  note.hidden = false;
  try {
    await sendAll(await chosen);
  } catch (error) {
    complain(`Nothing was uploaded. ${reason(error)}`);
  }
  note.hidden = !--underWay;
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<Chosen[]>}
 */
async function filesUnder(entry) {
  const path = entry.fullPath.slice(1);
  /** @type {<T>(ask: (resolve: (answer: T) => void, reject: ErrorCallback) => void) => Promise<T>} */
  const read = (ask) => new Promise((resolve, reject) => ask(resolve, ({ message }) => reject(new Error(`${path} cannot be read: ${message}`))));
  if (entry.isFile) return [[path, await read((resolve, reject) => /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject))]];
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  for (;;) { // A reader gives a hundred entries at a time.
    /** @type {FileSystemEntry[]} */
    const entries = await read((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found.flat();
    found.push(...await Promise.all(entries.filter(({ name }) => !name.startsWith('.')).map(filesUnder)));
  }
}

for (const input of [picker, byId('folder', HTMLInputElement)]) {
  input.addEventListener('change', () => {
    if (input.files?.length) take([...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
    input.value = '';
  });
}

// The whole page takes a drop, or a near miss would make the browser open the file.
addEventListener('dragover', (event) => {
  if (!event.dataTransfer?.types.includes('Files')) return;
  event.preventDefault();
  drop.classList.add('over');
});
addEventListener('dragleave', () => drop.classList.remove('over'));
addEventListener('drop', (event) => {
  if (!event.dataTransfer?.types.includes('Files')) return;
  event.preventDefault();
  drop.classList.remove('over');
  /** @type {(item: DataTransferItem) => Promise<Chosen[]> | Chosen[]} */
  const filesOf = (item) => {
    const entry = item.webkitGetAsEntry();
    const file = item.getAsFile();
    if (entry?.isDirectory) return filesUnder(entry);
    return file ? [[file.name, file]] : [];
  };
  take(Promise.all([...event.dataTransfer.items].map(filesOf)).then((lists) => lists.flat()));
});

// An upload ends with its page. So links and forms lead to new tabs meanwhile, and any other way out asks first.
for (const kind of ['click', 'submit']) {
  addEventListener(kind, ({ target }) => {
    const way = target instanceof Element && target.closest(kind === 'click' ? 'a:not([href^="#"])' : 'form:not(#user)');
    if (!way || !underWay) return;
    way.setAttribute('target', '_blank');
    setTimeout(() => way.removeAttribute('target'));
  });
}
addEventListener('beforeunload', (event) => {
  if (underWay) event.preventDefault();
});
