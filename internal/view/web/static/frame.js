/** @import { Call, FrameData, Packed, Setup } from './types.js' */
/** @import { View } from './view.js' */

/** @param {Packed} packed */
export function unpack({ length, runs }) {
  const bytes = atob(runs ?? '');
  const values = new Uint32Array(length);
  let read = 0;
  const next = () => {
    for (let value = 0, shift = 0; ; shift += 7) {
      const byte = bytes.charCodeAt(read++);
      value |= (byte & 127) << shift;
      if (!(byte & 128)) return value;
    }
  };
  for (let start = 0; read < bytes.length;) values.fill(next(), start, start += next());
  return values;
}

/** The bits of what a message lacks. An end that is missing has the other's time. Unless the message is unmatched, it was only not read. */
export const lacking = { send: 1, receive: 2, match: 4 };

/** Palette has the style sheet's colours as numbers, for one theme. */
export class Palette {
  /** @type {Map<string, number[]>} */
  known = new Map();

  /**
   * @param {string} name of a class
   * @param {string} value in CSS
   */
  rgb(name, value = 'var(--c)') {
    let found = this.known.get(name + value);
    if (!found) {
      const probe = document.body.appendChild(document.createElement('span'));
      probe.className = name;
      probe.style.color = value;
      found = (getComputedStyle(probe).color.match(/[\d.]+/g) ?? []).map(Number);
      probe.remove();
      this.known.set(name + value, found);
    }
    return found;
  }

  /** @param {string} name of a class */
  fill(name) { return `rgb(${this.rgb(name)})`; }
  /** @param {string} name of a class, upon whose colour the text lies */
  text(name) { return `rgb(${this.rgb(name, 'var(--on, #10141a)')})`; }
  /** @param {string} name of a variable */
  plain(name) { return `rgb(${this.rgb('', `var(--${name})`)})`; }
}

/** Frame is one picture from the server. */
export class Frame {
  /** @type {{palette: Palette, byWait: boolean, image: OffscreenCanvas} | null} */
  painted = null;

  /**
   * @param {FrameData} data
   * @param {Setup} setup
   */
  constructor(data, setup) {
    this.data = data;
    this.setup = setup;
    this.pixels = unpack(data.pixels);
    this.offsets = unpack(data.offsets);
    this.waiting = unpack(data.waiting);
    this.kinds = unpack(data.kinds);
    this.criticalThreads = unpack(data.criticalThreads);
    this.lanes = new Map(data.lanes.map(({ rank, thread, name }, i) => [`${rank} ${thread}`, { row: data.rows + i, name }]));
    this.step = (data.to - data.from) / data.columns;
    this.end = data.first + data.rows * data.group;
    /** @type {number[]} */
    this.depths = [];
    for (const path of data.paths) this.depths.push((this.depths[path.parent] ?? -2) + 1);
  }

  /** @type {(rank: number, thread?: number) => string} It is empty for a first thread. */
  laneName(rank, thread) { return this.lanes.get(`${rank} ${thread}`)?.name ?? ''; }

  /** @type {(rank: number, thread?: number) => number} The row that shows a thread, or -1. */
  row(rank, thread) {
    if (thread) return this.lanes.get(`${rank} ${thread}`)?.row ?? -1;
    return rank < this.data.first || rank >= this.end ? -1 : Math.floor((rank - this.data.first) / this.data.group);
  }

  /** @param {number} time */
  column(time) { return Math.floor((time - this.data.from) / this.step); }

  /** @param {number} column */
  start(column) { return this.data.from + column * this.step; }

  /** @param {{from: number, to: number, first: number, last: number}} area */
  covers({ from, to, first, last }) {
    return this.data.from <= from + this.step && this.data.to >= to - this.step && this.data.first <= first && this.end > last;
  }

  /**
   * What is shown for a rank at a time. In a row of several ranks, that may be another of them.
   * @param {number} rank
   * @param {number} time
   * @param {number} [thread] of a rank that is open
   */
  at(rank, time, thread) {
    const { first, group, rows, columns, critical } = this.data;
    const [row, column] = [this.row(rank, thread), this.column(time)];
    if (row < 0 || column < 0 || column >= columns) return null;
    const i = row * columns + column;
    const top = rank - (rank - first) % group;
    if (group > 1) rank = top + this.offsets[this.offsets.length === rows ? row : i];
    const onPath = critical[column] === rank && (thread ?? this.criticalThreads[column]) === this.criticalThreads[column];
    return {
      rank, thread, lane: this.laneName(rank, thread), top, bottom: Math.min(top + group, this.setup.ranks) - 1,
      row, time, from: this.start(column), to: this.start(column + 1),
      path: this.pixels[i], waiting: this.waiting[i], kind: this.kinds[i],
      /** The thread of the rank on which the critical path runs, or -1. */
      critical: onPath ? this.criticalThreads[column] : -1,
    };
  }

  /**
   * The stack at a time, outermost first. Only a frame with calls knows when they began and ended.
   * @param {{row: number, time: number, path: number}} at
   * @returns {{path: number, call?: Call}[]}
   */
  stack({ row, time, path }) {
    const calls = this.data.calls.filter((call) => call[0] === row && call[1] <= time && time < call[2]);
    if (calls.length) return calls.map((call) => ({ path: call[3], call }));
    const stack = [];
    for (; path; path = this.data.paths[path].parent) stack.push({ path });
    return stack.reverse();
  }

  /** @type {(path: number, byWait: boolean) => string} */
  pathColour(path, byWait) {
    const { colour } = this.data.paths[path];
    return byWait && /^f\d/.test(colour) ? 'other' : colour;
  }

  /** @type {(kind: number, byWait: boolean) => string} */
  waitColour(kind, byWait) { return byWait || kind === this.setup.stuck ? this.setup.kinds[kind].colour : 'waiting'; }

  /**
   * An image with a pixel for each of the frame's. One that is partly waiting gets a mixture.
   * @param {View} view
   * @param {Palette} palette
   */
  image({ byWait }, palette) {
    if (this.painted?.palette === palette && this.painted.byWait === byWait) return this.painted.image;
    const { columns, paths } = this.data;
    const rows = this.data.rows + this.data.lanes.length;
    const ofPath = paths.map((_, path) => palette.rgb(this.pathColour(path, byWait)));
    /** @type {number[][]} */
    const ofKind = [];
    for (const kind of Object.keys(this.setup.kinds)) ofKind[+kind] = palette.rgb(this.waitColour(+kind, byWait));
    const { pixels, waiting, kinds } = this;
    const picture = new ImageData(columns, rows);
    const out = new Uint32Array(picture.data.buffer);
    for (let i = 0; i < out.length; i++) {
      if (i && pixels[i] === pixels[i - 1] && waiting[i] === waiting[i - 1] && kinds[i] === kinds[i - 1]) {
        out[i] = out[i - 1];
        continue;
      }
      const own = ofPath[pixels[i]];
      const share = waiting[i] / 100;
      const wait = share ? ofKind[kinds[i]] : own;
      out[i] = 255 << 24 | own[2] + share * (wait[2] - own[2]) << 16 | own[1] + share * (wait[1] - own[1]) << 8 | own[0] + share * (wait[0] - own[0]);
    }
    const image = new OffscreenCanvas(columns, rows);
    image.getContext('2d')?.putImageData(picture, 0, 0);
    this.painted = { palette, byWait, image };
    return image;
  }
}
