// The words beside the timeline: the tip at the pointer, the panel and the status line.
/** @import { Frame } from './frame.js' */
/** @import { Call, Chain, Link, Message, Origin, Setup, Span } from './types.js' */
/** @import { View } from './view.js' */
/** @typedef {NonNullable<ReturnType<Frame['at']>>} Pixel */
import { element } from './dom.js';
import { lacking } from './frame.js';
import { duration } from './view.js';

const tipDepth = 6;
const panelDepth = 40;
const tipMessages = 3;
const panelMessages = 20;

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
/** @type {(call: Call, setup: Setup) => string} A call that outlasts the trace has no known end. */
const length = ([, enter, leave], { last, tick }) => leave > last + tick / 2 ? `≥ ${duration(last - enter)}` : duration(leave - enter);

/**
 * A pixel's row is -1 if the frame shows another rank in its place.
 * @param {Frame} frame
 * @param {Pixel} pixel
 * @param {View} view
 */
export function tip(frame, pixel, view) {
  const { noun, kinds, stuck } = view.setup;
  /** @type {HTMLElement[]} */
  const lines = [element('strong', {}, `${capital(who(noun, pixel.rank, pixel.lane))} at ${view.instant(pixel.time, view.span / view.width)}`)];
  if (pixel.critical >= 0) lines.push(small(`on the critical path${pixel.critical && pixel.thread === undefined ? ', with another of its threads' : ''}`));
  if (pixel.row < 0) return [...lines, element('p', {}, 'Click or press Enter to see its calls.')];
  if (pixel.top < pixel.bottom) lines.push(small(`shown for ${noun}s ${pixel.top}-${pixel.bottom}`));
  const stack = frame.stack(pixel);
  if (!stack.length) lines.push(small(pixel.lane ? 'idle' : 'not recorded'));
  if (stack.length > tipDepth) lines.push(small(`${stack.length - tipDepth} more callers`));
  for (const { path, call } of stack.slice(-tipDepth)) {
    const { colour, name } = frame.data.paths[path];
    lines.push(element('div', {}, swatch(colour), code(name), small(call ? length(call, view.setup) : '')));
  }
  const notes = [...cutOff(messagesAt(frame, pixel), tipMessages), ...launchesAt(frame, pixel).slice(0, tipMessages)];
  if (pixel.waiting) notes.unshift(`${pixel.kind === stuck ? 'Stuck' : 'Waiting'}: ${kinds[pixel.kind].title}. Click or press Enter to see why.`);
  return [...lines, ...notes.map((words) => element('p', {}, words))];
}

/** @param {number} bytes */
const size = (bytes) => `${bytes.toLocaleString('en')} B`;

/** @typedef {{sender: number, receiver: number, bytes: number, tag: number, whole?: Message}} Described */

/** @param {Described} message */
function describe({ sender, receiver, bytes, tag, whole }) {
  const [, sent = 0, , received = 0, , , , , lacks] = whole ?? [];
  let fate = lacks === 0 ? ` in ${duration(received - sent)}` : '';
  if (lacks && lacks & lacking.match) fate = lacks & lacking.send ? ', with no send in the trace' : ', never received';
  return `Message from ${sender} to ${receiver}, tag ${tag}: ${size(bytes)}${fate}`;
}

/** @type {(messages: Described[], most: number) => string[]} */
function cutOff(messages, most) {
  const rest = messages.slice(most);
  const sum = rest.length ? [`and ${rest.length.toLocaleString('en')} more, of ${size(rest.reduce((all, { bytes }) => all + bytes, 0))} in all`] : [];
  return [...messages.slice(0, most).map(describe), ...sum];
}

/**
 * The messages that the call at a pixel starts or completes, or else those with an end within a few columns.
 * @param {Frame} frame
 * @param {Pixel} pixel
 * @returns {Described[]}
 */
function messagesAt(frame, pixel) {
  const { rank, thread, row, time } = pixel;
  const { messages, transfers, paths } = frame.data;
  const call = frame.stack(pixel).find(({ path }) => paths[path].colour === 'mpi')?.call;
  const own = transfers.filter((each) => each[0] === row && each[1] === call?.[1]);
  if (own.length) {
    return own.map(([, , sends, peer, bytes, tag, at], i) => {
      const [sender, receiver] = sends ? [rank, peer] : [peer, rank];
      const whole = i < panelMessages ? messages.find((m) => m[0] === sender && m[2] === receiver && m[5] === tag && m[sends ? 1 : 3] === at) : undefined;
      return { sender, receiver, bytes, tag, whole };
    });
  }
  /** @type {(other: number, lane: number, at: number) => boolean} */
  const near = (other, lane, at) => other === rank && (thread ?? lane) === lane && Math.abs(at - time) < 4 * frame.step;
  return messages.filter((m) => !(m[8] & lacking.send) && near(m[0], m[6], m[1]) || !(m[8] & lacking.receive) && near(m[2], m[7], m[3]))
    .map((whole) => ({ sender: whole[0], receiver: whole[2], bytes: whole[4], tag: whole[5], whole }));
}

/**
 * Words the launch of the work at a pixel, and those that its call makes within a few columns.
 * @param {Frame} frame
 * @param {Pixel} pixel
 */
function launchesAt(frame, pixel) {
  const { rank, thread, time } = pixel;
  const stack = frame.stack(pixel);
  const [outer, inner] = [stack[0]?.call, stack.at(-1)?.call];
  const own = frame.data.launches.filter((launch) => launch[0] === rank);
  const started = own.findLast(([, , , queue, began]) => outer && queue === thread && began <= time && began >= outer[1] - frame.step);
  const isCall = stack.length > 0 && frame.data.paths[stack[stack.length - 1].path].colour === 'idle';
  const made = own.filter(([, from, at]) => from === thread && (isCall && inner ? inner[1] <= at && at < inner[2] : Math.abs(at - time) < 4 * frame.step));
  return [
    ...started ? [`Launched ${duration(started[4] - started[2])} before it began, by ${frame.laneName(rank, started[1]) || 'the first thread'}.`] : [],
    ...made.map(([, , at, queue, began]) => `Launches work on ${frame.laneName(rank, queue)}, which begins ${duration(began - at)} later.`),
  ];
}

/**
 * Lists the messages of a call for the panel.
 * @param {Frame} frame
 * @param {Pixel} pixel
 */
export function messageList(frame, pixel) {
  const notes = [...cutOff(messagesAt(frame, pixel), panelMessages), ...launchesAt(frame, pixel).slice(0, panelMessages)];
  return element('ul', { className: 'messages', hidden: !notes.length }, ...notes.map((words) => element('li', {}, words)));
}

/** @type {(span: Span, reveal: (span: Span) => void, words: string) => HTMLElement} */
const jump = (span, reveal, words) => element('button', { className: 'jump', title: 'Zoom to it', onclick: () => reveal(span) }, words);

/**
 * @param {Chain} chain
 * @param {Node | string} messages those of the first wait's call
 * @param {Setup} setup
 * @param {(span: Span) => void} reveal
 */
export function chainPanel({ links, origin, notice, stuck: allStuck }, messages, { noun, kinds, queues, stuck, last: end }, reveal) {
  /** @type {(link: Link, i: number) => HTMLElement} */
  const wait = (link, i) => {
    const waiter = capital(who(noun, link.rank, link.lane));
    const [words, note] = link.kind === stuck
      ? [`${waiter} is stuck ${link.from < end ? `for the last ${duration(end - link.from)}` : 'as the trace ends'}`, link.cause < 0 ? '' : `${noun} ${link.cause} never received its message`]
      : [`${waiter} waited ${duration(link.to - link.from)} for ${who(noun, link.cause, link.causeLane)}`, kinds[link.kind].title];
    return element('li', {}, jump(link, reveal, words), code(link.call), small(note), i ? '' : messages);
  };
  /** @param {Origin} start */
  const work = (start) => {
    const item = element('li', { id: 'origin' }, jump(start, reveal, `It began on ${who(noun, start.rank, start.lane)}`));
    if (!start.call) return item;
    const last = links[links.length - 1];
    const waiter = who(noun, last.rank, queues && last.rank !== last.cause ? '' : last.lane);
    item.append(code(start.call), ' ',
      start.lines ? element('a', { className: 'source', href: start.lines }, start.source) : element('span', { className: 'source' }, start.source),
      element('p', {}, `This took ${duration(start.time)} there, and ${start.waiter ? duration(start.waiter) : 'no time'} on ${waiter}.`));
    return item;
  };
  return [
    element('h2', {}, links[0].kind === stuck ? 'Calls that never returned' : 'Behind this wait'),
    element('ol', { className: 'chain' }, ...links.map(wait), ...origin ? [work(origin)] : []),
    small(allStuck), small(notice),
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
    const took = call ? jump({ rank: pixel.rank, thread: pixel.thread, from: call[1], to: call[2] }, reveal, length(call, view.setup)) : '';
    return element('li', {}, element('span', {}, swatch(colour), code(name), small(source)), took);
  });
  let note = stack.length > panelDepth ? `${stack.length - panelDepth} more callers` : '';
  if (!stack.length) note = pixel.lane ? 'It was idle here.' : 'Nothing was recorded here.';
  else if (!stack[0].call) note += frame.data.exact && !frame.data.calls.length ? ' Zoom in to see how long each call took.' : '';
  return [
    element('h2', {}, `${capital(who(frame.setup.noun, pixel.rank, pixel.lane))} at ${view.instant(pixel.time, view.span / view.width)}`),
    small(pixel.critical === (pixel.thread ?? 0) ? 'on the critical path' : ''), messageList(frame, pixel),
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
  const { rows } = view;
  if (data.group > 1 && data.exact) more = `A row of ${data.group} ${noun}s shows the one that is on the critical path or waits least.`;
  else if (data.group > 1) more = `A row of ${data.group} ${noun}s shows the one that waits least at each moment.`;
  else if (rows.cramped) more = `Show fewer ${noun}s to see the lanes of each.`;
  else if (rows.cutOff) more = `Only the first ${rows.count} threads are shown.`;
  else if (view.messages && !data.allMessages && !data.notice) more = 'Zoom in to see the messages.';
  else if (view.launches && !data.allLaunches && data.lanes.length) more = 'Zoom in to see the launches.';
  return `${parts.join(', ')} ${more}`;
}
