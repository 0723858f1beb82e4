// The words beside the timeline: the tip at the pointer, the panel and the status line.
/** @import { Frame } from './frame.js' */
/** @import { Chain, Link, Origin, Setup, Span } from './types.js' */
/** @import { View } from './view.js' */
/** @typedef {NonNullable<ReturnType<Frame['at']>>} Pixel */
import { element } from './dom.js';
import { duration } from './view.js';

const tipDepth = 6;
const panelDepth = 40;

/** @param {string} words */
const code = (words) => element('span', { className: 'name' }, words);
/** @param {string} words */
const small = (words) => element('small', {}, words);
/** @param {string} colour */
const swatch = (colour) => element('i', { className: colour });
/** @param {string} words */
const capital = (words) => words[0].toUpperCase() + words.slice(1);
/** @type {(noun: string, rank: number, lane: string) => string} */
const who = (noun, rank, lane) => `${noun} ${rank}${lane && `, ${lane}`}`;

/**
 * @param {Frame} frame
 * @param {Pixel} pixel
 * @param {View} view
 */
export function tip(frame, pixel, view) {
  const { noun } = view.setup;
  const lines = [element('strong', {}, `${capital(who(noun, pixel.rank, pixel.lane))} at ${view.instant(pixel.time, view.span / view.width)}`)];
  if (pixel.top < pixel.bottom) lines.push(small(`shown for ${noun}s ${pixel.top}-${pixel.bottom}`));
  const stack = frame.stack(pixel);
  if (!stack.length) lines.push(small(pixel.lane ? 'idle' : 'not recorded'));
  if (stack.length > tipDepth) lines.push(small(`${stack.length - tipDepth} more callers`));
  for (const { path, call } of stack.slice(-tipDepth)) {
    const { colour, name } = frame.data.paths[path];
    lines.push(element('div', {}, swatch(colour), code(name), small(call ? duration(call[2] - call[1]) : '')));
  }
  if (pixel.waiting) lines.push(element('p', {}, `Waiting: ${pixel.kind.title}. Click or press Enter to see why.`));
  for (const [sender, sent, receiver, received, bytes, tag] of messagesAt(frame, pixel).slice(0, 3)) {
    lines.push(element('p', {}, `Message from ${sender} to ${receiver}, tag ${tag}: ${bytes.toLocaleString('en')} B in ${duration(received - sent)}`));
  }
  return lines;
}

/**
 * The messages that start or end within a few pixels.
 * @param {Frame} frame
 * @param {Pixel} pixel
 */
function messagesAt(frame, { rank, time }) {
  const near = (/** @type {number} */ other) => Math.abs(other - time) < 4 * frame.step;
  return frame.data.messages.filter(([sender, sent, receiver, received]) => sender === rank && near(sent) || receiver === rank && near(received));
}

/** @type {(span: Span, reveal: (span: Span) => void, words: string) => HTMLElement} */
const jump = (span, reveal, words) => element('button', { className: 'jump', title: 'Zoom to it', onclick: () => reveal(span) }, words);

/**
 * @param {Chain} chain
 * @param {Setup} setup
 * @param {(span: Span) => void} reveal
 */
export function chainPanel({ links, origin, notice }, { noun, kinds, queues }, reveal) {
  /** @param {Link} link */
  const wait = (link) => element('li', {},
    jump(link, reveal, `${capital(who(noun, link.rank, link.lane))} waited ${duration(link.to - link.from)} for ${who(noun, link.cause, link.causeLane)}`),
    code(link.call), small(kinds[link.kind].title));
  /** @param {Origin} start */
  const work = (start) => {
    const item = element('li', { id: 'origin' }, jump(start, reveal, `It began on ${who(noun, start.rank, start.lane)}`));
    if (!start.call) return item;
    const last = links[links.length - 1];
    const waiter = who(noun, last.rank, queues ? '' : last.lane);
    item.append(code(start.call), ' ',
      start.lines ? element('a', { className: 'source', href: start.lines }, start.source) : element('span', { className: 'source' }, start.source),
      element('p', {}, `This took ${duration(start.time)} there, and ${start.waiter ? duration(start.waiter) : 'no time'} on ${waiter}.`));
    return item;
  };
  return [
    element('h2', {}, 'Behind this wait'),
    element('ol', { className: 'chain' }, ...links.map(wait), ...origin ? [work(origin)] : []),
    small(notice),
  ];
}

/**
 * @param {Frame} frame
 * @param {Pixel} pixel
 * @param {View} view
 * @param {(span: Span) => void} reveal
 */
export function stackPanel(frame, pixel, view, reveal) {
  const stack = frame.stack(pixel).reverse();
  const items = stack.slice(0, panelDepth).map(({ path, call }) => {
    const { name, source, colour } = frame.data.paths[path];
    const length = call ? jump({ rank: pixel.rank, from: call[1], to: call[2] }, reveal, duration(call[2] - call[1])) : '';
    return element('li', {}, element('span', {}, swatch(colour), code(name), small(source)), length);
  });
  let note = stack.length > panelDepth ? `${stack.length - panelDepth} more callers` : '';
  if (!stack.length) note = pixel.lane ? 'It was idle here.' : 'Nothing was recorded here.';
  else if (!stack[0].call) note += ' Zoom in to see how long each call took.';
  return [
    element('h2', {}, `${capital(who(frame.setup.noun, pixel.rank, pixel.lane))} at ${view.instant(pixel.time, frame.step)}`),
    element('ul', { className: 'stack' }, ...items), small(note),
  ];
}

/**
 * Says what the picture is of, and what it leaves out.
 * @param {Frame} frame
 * @param {View} view
 */
export function status({ data, step }, view) {
  const { noun } = view.setup;
  const parts = [`${duration(view.span)} of ${view.count.toLocaleString('en')} ${noun}${view.count > 1 ? 's' : ''}`,
    `${data.exact ? 'read from the trace' : 'from the stored overview'}, ${duration(step)} a column.`];
  let more = '';
  if (data.group > 1 && data.exact) more = `A row of ${data.group} ${noun}s shows the one that is on the critical path or waits least.`;
  else if (data.group > 1) more = `A row of ${data.group} ${noun}s shows the one that waits least at each moment.`;
  else if (view.setup.queues && !data.queues.length && data.exact) more = `Show fewer ${noun}s to see the lanes of each.`;
  else if (view.messages && !data.allMessages && !data.notice) more = 'Zoom in to see the messages.';
  return `${parts.join(', ')} ${more}`;
}
