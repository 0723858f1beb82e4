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
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.pan(event.deltaX * unit, 0);
    else if (event.altKey || event.offsetX < margin.left) view.zoomRanks(factor, point(event).y);
    else view.zoomTime(factor, point(event).x);
    timeline.moved();
  }, { passive: false });

  canvas.addEventListener('pointerdown', (press) => {
    if (press.button) return;
    const from = point(press);
    timeline.point(null);
    drag(press, (now, before) => {
      if (press.shiftKey) return timeline.outline([from, point(now)]);
      view.pan(before.x - now.x, before.y - now.y);
      timeline.moved();
    }, (last, moved) => {
      timeline.outline(null);
      if (!moved) timeline.choose(from);
      else if (press.shiftKey) timeline.zoomToBox(from, point(last));
    });
  });
  canvas.addEventListener('pointermove', (event) => {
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
    view.showTime(Math.min(time(press), time(now)), Math.max(time(press), time(now)));
    timeline.moved();
  }, (last, moved) => {
    if (!moved) view.showTime(time(last) - view.span / 2, time(last) + view.span / 2);
    timeline.moved();
  }));
}

/**
 * Finds the middle of the next or the previous wait, as a page is read.
 * @param {Timeline} timeline
 * @param {1 | -1} direction
 */
function nextWait({ view, frame, pointer }, direction) {
  const layout = new Layout(view, frame);
  /** @type {{rank: number, thread?: number}[]} */
  const rows = [];
  for (let rank = view.first; rank <= view.last; rank++) rows.push({ rank }, ...frame?.queuesOf(rank).map(({ thread }) => ({ rank, thread })) ?? []);
  /** @type {(row: number, x: number) => boolean} */
  const waits = (row, x) => x >= 0 && x < view.width && (frame?.at(rows[row].rank, view.time(x), rows[row].thread)?.waiting ?? 0) > 0;
  const start = view.rank(pointer?.y ?? 0);
  let row = rows.findIndex(({ rank, thread }) => rank === start && thread === layout.thread(start, pointer?.y ?? 0));
  let x = pointer?.x ?? 0;
  while (pointer && waits(row, x)) x += direction;
  for (; row >= 0 && row < rows.length; row += (frame?.data.group ?? 1) * direction, x = direction > 0 ? 0 : view.width - 1) {
    for (; x >= 0 && x < view.width; x += direction) {
      if (!waits(row, x)) continue;
      let end = x;
      while (waits(row, end + direction)) end += direction;
      const { top, height } = layout.of(rows[row].rank, rows[row].thread);
      return { x: Math.round((x + end) / 2), y: frame?.mostQueues ? top + height / 2 : view.y(rows[row].rank + 0.5) };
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
function press(timeline, { key, shiftKey }) {
  const { view } = timeline;
  const at = timeline.pointer ?? { x: view.width / 2, y: view.y(view.rank(view.height / 2) + 0.5) };
  const [dx, dy] = arrows[key] ?? [0, 0];
  if (arrows[key] && shiftKey) {
    const y = view.y(view.rank(at.y + dy * Math.max(view.rankHeight, 3)) + 0.5);
    timeline.point({ x: clamp(at.x + 8 * dx, 0, view.width - 1), y }, true);
  } else if (key === 'n' || key === 'p') {
    timeline.point(nextWait(timeline, key === 'n' ? 1 : -1), true);
  } else if (key === 'Enter') timeline.choose(at);
  else if (key === 'Escape') timeline.close();
  else {
    if (arrows[key]) view.pan(dx * view.width / 5, dy * Math.max(view.height / 5, view.rankHeight));
    else if ('+=-'.includes(key)) view.zoomTime(key === '-' ? 0.5 : 2, at.x);
    else if ('[]'.includes(key)) view.zoomRanks(key === '[' ? 0.5 : 2, at.y);
    else if (key === '0') view.reset();
    else return false;
    timeline.moved();
  }
  return true;
}

/** @param {Timeline} timeline */
export function listen(timeline) {
  const { view, canvas } = timeline;
  listenToMouse(timeline);
  listenToStrip(timeline);
  addEventListener('keydown', (event) => {
    const mine = event.target === canvas || event.target === document.body || event.key === 'Escape';
    // Some keyboards need Alt for the brackets, but with an arrow it is the browser's.
    const browsers = event.metaKey || event.ctrlKey && !event.altKey || event.altKey && event.key in arrows;
    if (mine && !browsers && press(timeline, event)) event.preventDefault();
  });
  /** @type {(id: string, type: string, change: (control: HTMLInputElement) => void) => void} */
  const on = (id, type, change) => byId(id, HTMLElement).addEventListener(type, (event) => {
    change(/** @type {HTMLInputElement} */ (event.target));
    timeline.moved();
  });
  on('in', 'click', () => view.zoomTime(2, view.width / 2));
  on('out', 'click', () => view.zoomTime(0.5, view.width / 2));
  on('reset', 'click', () => view.reset());
  on('close', 'click', () => timeline.close());
  on('ranks', 'change', ({ value }) => { view.ranks = value; });
  on('colour', 'change', ({ value }) => { view.byWait = value === 'wait'; });
  on('critical', 'change', ({ checked }) => { view.critical = checked; });
  on('messages', 'change', ({ checked }) => { view.messages = checked; });
}
