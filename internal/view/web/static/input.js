// Turns the mouse and the keys into changes of the timeline.
/** @import { Timeline } from './timeline.js' */
/** @import { Point } from './types.js' */
import { byId } from './dom.js';
import { Layout } from './paint.js';
import { clamp, margin } from './view.js';

/** A press that moves less than this is a click. */
const slack = 4;

/**
 * Follows a press until it ends. Moves are given with the one before.
 * @param {PointerEvent} press
 * @param {(now: PointerEvent, before: PointerEvent) => void} move
 * @param {(last: PointerEvent, moved: boolean) => void} end
 */
function drag(press, move, end) {
  const target = /** @type {HTMLElement} */ (press.currentTarget);
  const stop = new AbortController();
  let before = press;
  target.setPointerCapture(press.pointerId);
  target.addEventListener('pointermove', (now) => {
    if (before === press && Math.hypot(now.x - press.x, now.y - press.y) < slack) return;
    move(now, before);
    before = now;
  }, stop);
  target.addEventListener('pointerup', (last) => end(last, before !== press), stop);
  target.addEventListener('lostpointercapture', () => stop.abort(), stop);
}

/** @param {Timeline} timeline */
function listenToMouse(timeline) {
  const { canvas, view } = timeline;
  /** @type {(event: MouseEvent) => Point} */
  const point = (event) => ({ x: clamp(event.offsetX - margin.left, 0, view.width - 1), y: clamp(event.offsetY - margin.top, 0, view.height - 1) });

  canvas.addEventListener('wheel', (event) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const factor = 2 ** clamp(-event.deltaY * unit / 200, -1, 1);
    timeline.leap(() => {
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.pan(event.deltaX * unit, 0);
      else if (event.altKey || event.offsetX < margin.left) view.zoomRanks(factor, point(event).y);
      else view.zoomTime(factor, point(event).x);
    }, 'wheel');
  }, { passive: false });

  canvas.addEventListener('pointerdown', (press) => {
    if (press.button) return;
    const [from, onAxis] = [point(press), press.offsetX < margin.left];
    timeline.point(null);
    drag(press, (now, before) => {
      if (press.shiftKey) return timeline.outline([from, point(now)]);
      timeline.leap(() => view.pan(before.x - now.x, before.y - now.y), `drag ${press.timeStamp}`, Infinity);
    }, (last, moved) => {
      timeline.outline(null);
      if (!moved && onAxis) timeline.leap(() => view.toggle(view.rows.at(from.y).rank));
      else if (!moved) timeline.choose(from);
      else if (press.shiftKey) timeline.zoomToBox(from, point(last));
    });
  });
  canvas.addEventListener('pointermove', (event) => {
    canvas.classList.toggle('opens', event.offsetX < margin.left && view.threads[view.rows.at(point(event).y).rank] > 1);
    if (!event.buttons) timeline.point(event.offsetX < margin.left || event.offsetY < margin.top ? null : point(event));
  });
  canvas.addEventListener('pointerleave', () => timeline.point(null));
}

/** @param {Timeline} timeline */
function listenToStrip(timeline) {
  const strip = byId('strip', SVGSVGElement);
  const { view } = timeline;
  const [begin, end] = view.setup.strip;
  const time = (/** @type {MouseEvent} */ event) => {
    const { left, width } = strip.getBoundingClientRect();
    return begin + (end - begin) * clamp((event.x - left) / width, 0, 1);
  };
  strip.addEventListener('pointerdown', (press) => drag(press, (now) => {
    timeline.leap(() => view.showTime(Math.min(time(press), time(now)), Math.max(time(press), time(now))), `drag ${press.timeStamp}`, Infinity);
  }, (last, moved) => {
    if (!moved) timeline.leap(() => view.showTime(time(last) - view.span / 2, time(last) + view.span / 2));
  }));
}

/**
 * Finds the middle of the next or the previous wait, as a page is read.
 * @param {Timeline} timeline
 * @param {1 | -1} direction
 */
function nextWait({ view, frame, pointer }, direction) {
  const layout = new Layout(view, frame);
  const rows = view.rows.lanes();
  /** @type {(row: number, x: number) => boolean} */
  const waits = (row, x) => x >= 0 && x < view.width && (frame?.at(rows[row].rank, view.time(x), rows[row].thread)?.waiting ?? 0) > 0;
  let row = view.rows.index(pointer?.y ?? 0);
  let x = pointer?.x ?? 0;
  while (pointer && waits(row, x)) x += direction;
  for (; row >= 0 && row < rows.length; row += (frame?.data.group ?? 1) * direction, x = direction > 0 ? 0 : view.width - 1) {
    for (; x >= 0 && x < view.width; x += direction) {
      if (!waits(row, x)) continue;
      let end = x;
      while (waits(row, end + direction)) end += direction;
      return { x: Math.round((x + end) / 2), y: layout.middle(rows[row].rank, rows[row].thread) };
    }
  }
  return pointer;
}

/** @type {Record<string, [number, number] | undefined>} */
const arrows = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * @param {Timeline} timeline
 * @param {KeyboardEvent} event
 * @returns {boolean} whether the key has a meaning
 */
function press(timeline, { key, shiftKey, repeat }) {
  const { view } = timeline;
  const { rows } = view;
  const centred = (/** @type {number} */ y) => (rows.index(y) + 0.5) * rows.height;
  const at = timeline.pointer ?? { x: view.width / 2, y: centred(view.height / 2) };
  const [dx, dy] = arrows[key] ?? [0, 0];
  // Each press is a step for Back, with its repeats.
  const leap = (/** @type {() => void} */ change) => timeline.leap(change, key, repeat ? Infinity : 0);
  if (arrows[key] && shiftKey) timeline.point({ x: clamp(at.x + 8 * dx, 0, view.width - 1), y: centred(at.y + dy * Math.max(rows.height, 3)) }, true);
  else if (key === 'n' || key === 'p') timeline.point(nextWait(timeline, key === 'n' ? 1 : -1), true);
  else if (key === 'Enter') timeline.choose(at);
  else if (key === 'Escape') timeline.close();
  else if (arrows[key]) leap(() => view.pan(dx * view.width / 5, dy * Math.max(view.height / 5, view.rankHeight)));
  else if ('+=-'.includes(key)) leap(() => view.zoomTime(key === '-' ? 0.5 : 2, at.x));
  else if ('[]'.includes(key)) leap(() => view.zoomRanks(key === '[' ? 0.5 : 2, at.y));
  else if (key === '0') leap(() => view.reset());
  else if (key === 'o') leap(() => view.toggle(rows.at(at.y).rank));
  else return false;
  return true;
}

/**
 * Whether the element that has the focus has its own use for a key.
 * @param {KeyboardEvent} event
 */
function isTaken({ target, key }) {
  if (key === 'Escape') return false;
  if (target instanceof HTMLInputElement && target.type === 'text' || target instanceof HTMLSelectElement && key in arrows) return true;
  return key === 'Enter' && target instanceof Element && target.matches('a, button, select, summary');
}

/** @param {Timeline} timeline */
function listenToControls(timeline) {
  const { view, canvas } = timeline;
  // A control that the mouse has used gives the focus back, so that Enter and the arrows work on the picture.
  let byMouse = false;
  addEventListener('pointerdown', () => { byMouse = true; }, true);
  addEventListener('keydown', () => { byMouse = false; }, true);
  /** @type {(id: string, type: string, change: (control: HTMLInputElement) => void) => void} */
  const on = (id, type, change) => document.getElementById(id)?.addEventListener(type, (event) => {
    timeline.leap(() => change(/** @type {HTMLInputElement} */ (event.target)));
    if (byMouse) canvas.focus({ preventScroll: true });
  });
  on('in', 'click', () => view.zoomTime(2, view.width / 2));
  on('out', 'click', () => view.zoomTime(0.5, view.width / 2));
  on('reset', 'click', () => view.reset());
  on('colour', 'change', ({ value }) => { view.byWait = value === 'wait'; });
  on('critical', 'change', ({ checked }) => { view.critical = checked; });
  on('messages', 'change', ({ checked }) => { view.messages = checked; });
  on('launches', 'change', ({ checked }) => { view.launches = checked; });
  on('open', 'change', ({ checked }) => { view.open = checked ? 'all' : []; });
  byId('close', HTMLElement).addEventListener('click', () => timeline.close());
  const ranks = byId('ranks', HTMLInputElement);
  const take = () => timeline.leap(() => timeline.complain(view.chooseRanks(ranks.value)));
  ranks.addEventListener('change', take);
  ranks.addEventListener('keydown', ({ key }) => {
    if (key !== 'Enter') return;
    take();
    if (ranks.ariaInvalid !== 'true') canvas.focus({ preventScroll: true });
  });
}

/** @param {Timeline} timeline */
export function listen(timeline) {
  listenToMouse(timeline);
  listenToStrip(timeline);
  listenToControls(timeline);
  addEventListener('keydown', (event) => {
    // Some keyboards need Alt for the brackets, but with an arrow it is the browser's.
    const browsers = event.metaKey || event.ctrlKey && !event.altKey || event.altKey && event.key in arrows;
    if (!isTaken(event) && !browsers && press(timeline, event)) event.preventDefault();
  });
}
