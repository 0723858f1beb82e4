/** @import { Lane, Setup, Span } from './types.js' */
import { unpack } from './frame.js';
import { Rows } from './rows.js';

/** The axes lie left of the plot and above it. */
export const margin = { left: 64, top: 22 };

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** View is the ranks and the time that are looked at, and how they are shown. Its URL holds all of it. */
export class View {
  from = 0;
  to = 1;
  // These two keep their fractions, so that small steps add up.
  top = 0;
  tall = 1;
  width = 1;
  height = 1;
  byWait = false;
  critical = true;
  messages = true;
  launches = true;
  /** @type {'all' | number[]} The ranks that show each of their threads and queues, where there is room. */
  open = [];
  /** @type {Lane & {time: number} | null} */
  chosen = null;
  /** @type {Rows | null} */
  #rows = null;

  /** @param {Setup} setup */
  constructor(setup) {
    this.setup = setup;
    this.threads = unpack(setup.threads);
    this.hasLanes = this.threads.some((count) => count > 1);
  }

  get rows() {
    if (!this.#rows?.fits(this)) this.#rows = new Rows(this);
    return this.#rows;
  }

  get count() { return Math.round(this.tall); }
  get first() { return Math.min(Math.round(this.top), this.setup.ranks - this.count); }
  get last() { return this.first + this.count - 1; }
  get span() { return this.to - this.from; }
  get rankHeight() { return this.height / this.count; }

  /** @param {number} time */
  x(time) { return (time - this.from) / this.span * this.width; }
  /** @param {number} x */
  time(x) { return this.from + x / this.width * this.span; }

  /**
   * Words a moment with enough digits to tell it from one that is a step away.
   * @type {(time: number, step: number) => string}
   */
  instant(time, step) {
    const [scale, unit] = this.setup.trace[1] < 1 ? [1000, 'ms'] : [1, 's'];
    return `${(time * scale).toFixed(clamp(-Math.floor(Math.log10(step * scale) + 1e-9), 0, 15))} ${unit}`;
  }

  get shortest() { return Math.max(16 * this.setup.tick, 1e-12 * Math.abs(this.setup.trace[1])); }

  /** @type {(from: number, to: number) => void} */
  showTime(from, to) {
    const [begin, end] = this.setup.trace;
    const span = Math.min(Math.max(to - from, this.shortest), end - begin);
    this.from = clamp(from, begin, end - span);
    this.to = this.from + span;
  }

  /** @type {(top: number, tall: number) => void} */
  showRanks(top, tall) {
    this.tall = clamp(tall, 1, this.setup.ranks);
    this.top = clamp(top, 0, this.setup.ranks - this.tall);
  }

  reset() {
    this.showTime(...this.setup.run);
    this.showRanks(0, this.setup.ranks);
  }

  /**
   * Zooms so that what is at x stays there.
   * @type {(factor: number, x: number) => void}
   */
  zoomTime(factor, x) {
    const span = Math.max(this.span / factor, this.shortest);
    const from = this.time(x) - span * x / this.width;
    this.showTime(from, from + span);
  }

  /** @type {(factor: number, y: number) => void} */
  zoomRanks(factor, y) {
    const tall = Math.max(this.tall / factor, 1);
    this.showRanks(this.top + (this.tall - tall) * y / this.height, tall);
  }

  /** @type {(dx: number, dy: number) => void} */
  pan(dx, dy) {
    this.showTime(this.time(dx), this.time(this.width + dx));
    this.showRanks(this.top + dy / this.rankHeight, this.tall);
  }

  /**
   * Shows a span with some room around it, among few enough ranks to tell them apart.
   * @param {Span} span
   */
  reveal({ rank, thread, from, to }) {
    const room = (to - from) / 2;
    const tall = Math.min(this.count, 24);
    this.showTime(from - room, to + room);
    if (tall < this.count || rank < this.first || rank > this.last) this.showRanks(rank - tall / 2, tall);
    if (thread && !this.rows.isOpen(rank)) this.toggle(rank);
  }

  /**
   * Opens a rank or closes it. To make room, fewer ranks are shown.
   * @param {number} rank
   */
  toggle(rank) {
    const closes = this.rows.isOpen(rank);
    const others = (this.open === 'all' ? this.rows.open : this.open).filter((other) => other !== rank);
    if (this.threads[rank] < 2) return;
    this.open = closes ? others : [...others, rank].sort((a, b) => a - b);
    while (!closes && !this.rows.isOpen(rank) && this.count > 1) {
      const tall = Math.floor(this.count / 2);
      this.showRanks(rank - Math.floor(tall / 2), tall);
    }
  }

  get ranks() { return this.count > 1 ? `${this.first}-${this.last}` : `${this.first}`; }

  /**
   * Shows a rank, a range of them, or all.
   * @param {string} words
   * @returns {string} what is wrong with the words, if anything
   */
  chooseRanks(words) {
    const { noun, ranks } = this.setup;
    const [, first, last = first] = /^(all)?$/i.test(words.trim()) ? ['', '0', `${ranks - 1}`] : /^\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?$/.exec(words) ?? [];
    if (!first) return `“${words.trim().slice(0, 40)}” is not one ${noun}, a range such as 0-${Math.min(ranks - 1, 31)}, or “all”.`;
    const [low, high] = [first, last].map(Number).sort((a, b) => a - b);
    if (low >= ranks) return `There is no ${noun} ${low}: the last is ${ranks - 1}.`;
    this.showRanks(low, Math.min(high, ranks - 1) - low + 1);
    return '';
  }

  get query() {
    // A hundredth of a pixel is fine enough.
    const decimals = clamp(5 - Math.floor(Math.log10(this.span)), 0, 18);
    const query = new URLSearchParams({ from: this.from.toFixed(decimals), to: this.to.toFixed(decimals), ranks: this.ranks });
    if (this.byWait) query.set('colour', 'wait');
    if (!this.critical) query.set('critical', 'off');
    if (!this.messages) query.set('messages', 'off');
    if (!this.launches) query.set('launches', 'off');
    if (this.hasLanes) query.set('open', `${this.open}` || 'none');
    if (this.chosen) query.set('at', [this.chosen.rank, this.chosen.time, this.chosen.thread ?? []].flat().join('_'));
    return `?${query}`.replaceAll('%2C', ',');
  }

  /**
   * Takes all from an address.
   * @param {string} search
   * @returns {string} what is wrong with its ranks, if anything
   */
  restore(search) {
    const query = new URLSearchParams(search);
    const [from, to] = ['from', 'to'].map((name, i) => {
      const given = parseFloat(query.get(name) ?? '');
      return Number.isFinite(given) ? given : this.setup.run[i];
    });
    this.showTime(from, to);
    this.showRanks(0, this.setup.ranks);
    // Streams do most of the work of their ranks, so they are shown unasked.
    const open = query.get('open') ?? (this.setup.queues ? 'all' : '');
    this.open = open === 'all' ? open : [...new Set(open.match(/\d+/g)?.map(Number))].filter((rank) => this.threads[rank] > 1).sort((a, b) => a - b);
    this.launches = query.get('launches') !== 'off';
    this.byWait = query.get('colour') === 'wait';
    this.critical = query.get('critical') !== 'off';
    this.messages = query.get('messages') !== 'off';
    const [rank, time, thread] = (query.get('at') ?? '').split('_').map(parseFloat);
    this.chosen = Number.isInteger(rank) && Number.isFinite(time) ? { rank, time, thread: Number.isInteger(thread) ? thread : undefined } : null;
    return this.chooseRanks(query.get('ranks') ?? '');
  }
}

/**
 * The least of 1, 2 and 5 times a power of ten that is not below a number.
 * @param {number} least
 */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * Words a length of time to three digits.
 * @param {number} seconds
 */
export function duration(seconds) {
  const step = clamp(Math.ceil(-Math.log10(Math.abs(seconds) / 0.9995 || 1) / 3), 0, 3);
  const value = seconds * 1000 ** step;
  return `${Math.abs(value) < 99.95 ? value.toPrecision(3) : value.toFixed(0)} ${['s', 'ms', 'us', 'ns'][step]}`;
}
