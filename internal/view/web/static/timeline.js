// The timeline's state: what is looked at, the frames that show it, and what has been chosen in it.
/** @import { Chain, Point, Span } from './types.js' */
import { byId, element, say, unreachable } from './dom.js';
import { chainPanel, stackPanel, status, tip } from './explain.js';
import { Frame, Palette } from './frame.js';
import { listen } from './input.js';
import { Layout, Painter } from './paint.js';
import { margin, View } from './view.js';

// The server is asked once the view has been still for settle ms. If the trace
// takes longer than patience, the stored overview stands in for it.
const settle = 25;
const patience = 300;
const maxRows = 512;
// Queues are shown once each can be so many pixels tall.
const leastLane = 6;

export class Timeline {
  canvas = byId('timeline', HTMLCanvasElement);
  view = new View(JSON.parse(this.canvas.dataset.setup ?? ''));
  palette = new Palette();
  /** @type {Frame | null} */
  frame = null;
  /** @type {Frame | null} The widest frame so far. */
  backdrop = null;
  /** @type {Chain | null} */
  chain = null;
  /** @type {Point | null} Where the mouse is, or the keyboard's cursor. */
  pointer = null;
  /** @type {[Point, Point] | null} */
  box = null;
  /** The query that frame answers. */
  loaded = '';
  traceNotice = '';
  loading = new AbortController();
  explaining = new AbortController();
  timer = 0;
  drawing = 0;

  start() {
    this.canvas.parentElement?.parentElement?.style.setProperty('--axis', `${margin.left}px`);
    const restore = () => {
      this.view.query = location.search;
      const { chosen } = this.view;
      if (chosen) this.explain({ rank: chosen.rank, thread: chosen.thread, from: chosen.time, to: chosen.time });
      else this.close();
      this.resize();
    };
    const recolour = () => {
      this.palette = new Palette();
      this.draw();
    };
    addEventListener('popstate', restore);
    addEventListener('theme', recolour);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', recolour);
    restore();
    new ResizeObserver(() => this.resize()).observe(this.canvas);
    listen(this);
  }

  resize() {
    const { canvas, view } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    view.width = Math.max(1, canvas.clientWidth - margin.left);
    view.height = Math.max(1, canvas.clientHeight - margin.top);
    this.moved();
    this.draw();
  }

  /** Call this after changing the view. */
  moved() {
    const { view } = this;
    byId('ranks', HTMLInputElement).value = view.ranks;
    byId('colour', HTMLSelectElement).value = view.byWait ? 'wait' : 'function';
    byId('critical', HTMLInputElement).checked = view.critical;
    byId('messages', HTMLInputElement).checked = view.messages;
    byId('legend-wait', HTMLElement).hidden = !view.byWait;
    byId('legend-function', HTMLElement).hidden = view.byWait;
    const [begin, end] = view.setup.strip;
    const place = (/** @type {string} */ id, /** @type {number} */ from, /** @type {number} */ to) => {
      byId(id, SVGElement).setAttribute('x', `${100 * (from - begin) / (end - begin)}%`);
      byId(id, SVGElement).setAttribute('width', `${Math.max(0.01, 100 * (to - from) / (end - begin))}%`);
    };
    place('before', begin, view.from);
    place('window', view.from, view.to);
    place('after', view.to, end);
    this.drawSoon();
    this.canvas.ariaBusy = 'true';
    this.loading.abort();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.load(), settle);
  }

  drawSoon() {
    this.drawing ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.drawing);
    this.drawing = 0;
    const painter = new Painter(this.canvas, this.view, this.palette, this.frame);
    painter.paint(this.backdrop, this.chain);
    if (this.box) painter.outline(...this.box);
    this.showTip();
  }

  /**
   * @param {string} path under the job's URL
   * @param {AbortSignal} signal
   */
  async ask(path, signal) {
    const response = await fetch(`${this.view.setup.url}/${path}`, { signal, headers: { Accept: 'application/json' } })
      .catch(() => { throw new Error(unreachable); });
    const isJSON = response.headers.get('Content-Type') === 'application/json';
    if (!response.ok) throw new Error(isJSON ? (await response.json()).error : await response.text());
    return response.json();
  }

  async load() {
    const { view } = this;
    const { signal } = this.loading = new AbortController();
    this.remember();
    // A row of several ranks gets two pixels, so that it can be seen on its own.
    const rows = view.count <= Math.min(view.height, maxRows) ? view.count : Math.ceil(view.height / 2);
    const lanes = view.setup.queues ? `&lanes=${Math.floor(view.height / leastLane)}` : '';
    const query = `frame?from=${view.from}&to=${view.to}&first=${view.first}&last=${view.last}&columns=${view.width}&rows=${rows}${lanes}`.replaceAll('+', '');
    const slow = setTimeout(() => this.standIn(query, signal), patience);
    try {
      if (query !== this.loaded) this.take(new Frame(await this.ask(query, signal), view.setup));
      this.loaded = query;
      if (this.frame) this.describe(this.frame);
    } catch (error) {
      if (!signal.aborted && error instanceof Error) say('notice', error.message);
    }
    clearTimeout(slow);
    if (!signal.aborted) this.canvas.ariaBusy = 'false';
  }

  /** @type {(query: string, signal: AbortSignal) => Promise<void>} */
  async standIn(query, signal) {
    if (this.backdrop?.covers(this.view)) return;
    // The request that this stands in for reports any failure.
    const stored = await this.ask(`${query}&stored=1`, signal).catch(() => null);
    if (stored) this.backdrop = new Frame(stored, this.view.setup);
    this.drawSoon();
  }

  /** @param {Frame} frame */
  take(frame) {
    const area = (/** @type {Frame} */ { data }) => (data.to - data.from) * data.rows * data.group;
    if (!this.backdrop || area(frame) >= area(this.backdrop)) this.backdrop = frame;
    this.frame = frame;
    this.draw();
  }

  /** @param {Frame} frame */
  describe(frame) {
    say('status', status(frame, this.view));
    // The notice stays while the overview is enough, or the page would jump with each zoom.
    if (frame.data.notice) this.traceNotice = frame.data.notice;
    else if (frame.data.exact) this.traceNotice = '';
    say('notice', this.traceNotice);
    const { chosen } = this.view;
    const pixel = chosen && this.chain?.links.length === 0 && frame.at(chosen.rank, chosen.time, chosen.thread);
    const inPanel = byId('explanation', HTMLElement).contains(document.activeElement);
    if (pixel && pixel.rank === chosen.rank && !inPanel) this.fill(stackPanel(frame, pixel, this.view, (span) => this.reveal(span)));
  }

  remember() {
    if (location.search !== this.view.query) history.replaceState(null, '', this.view.query);
  }

  /**
   * @param {Point | null} at
   * @param {boolean} byKey
   */
  point(at, byKey = false) {
    this.pointer = at;
    if (byKey || this.box) this.outline(at && byKey ? [{ x: at.x - 4, y: at.y - 4 }, { x: at.x + 4, y: at.y + 4 }] : null);
    this.showTip();
  }

  /** @param {[Point, Point] | null} box */
  outline(box) {
    this.box = box;
    this.drawSoon();
  }

  /** @param {Point} at */
  pixel({ x, y }) {
    const rank = this.view.rank(y);
    return this.frame?.at(rank, this.view.time(x), new Layout(this.view, this.frame).thread(rank, y));
  }

  showTip() {
    const { pointer, frame, view } = this;
    const box = byId('tip', HTMLElement);
    const pixel = pointer && this.pixel(pointer);
    box.hidden = !pixel;
    if (!pointer || !pixel || !frame) return;
    box.replaceChildren(...tip(frame, pixel, view));
    const beside = (/** @type {number} */ at, /** @type {number} */ size, /** @type {number} */ room) => at + 16 + size < room ? at + 16 : Math.max(0, at - 12 - size);
    box.style.translate = `${margin.left + beside(pointer.x, box.offsetWidth, view.width)}px ${margin.top + beside(pointer.y, box.offsetHeight, view.height)}px`;
  }

  /** @param {Point} at */
  choose(at) {
    const pixel = this.pixel(at);
    if (!pixel) return;
    this.view.chosen = { rank: pixel.rank, time: pixel.time, thread: pixel.thread };
    this.explain(pixel.waiting ? pixel : { rank: pixel.rank, thread: pixel.thread, from: pixel.time, to: pixel.time });
  }

  /**
   * Opens the panel on the longest wait in a span, or else on the calls there.
   * @param {Span} span
   */
  async explain({ rank, thread, from, to }) {
    this.explaining.abort();
    const { signal } = this.explaining = new AbortController();
    const panel = byId('panel', HTMLElement);
    this.chain = null;
    this.fill([element('small', {}, 'Looking…')]);
    panel.ariaBusy = 'true';
    try {
      /** @type {Chain} */
      const chain = this.chain = await this.ask(`chain?${new URLSearchParams({ rank: `${rank}`, from: `${from}`, to: `${to}`, ...thread === undefined ? {} : { thread: `${thread}` } })}`, signal);
      if (chain.links.length) {
        this.view.chosen = { rank, thread, time: (chain.links[0].from + chain.links[0].to) / 2 };
        this.fill(chainPanel(chain, this.view.setup, (span) => this.reveal(span)));
      } else {
        this.fill([element('small', {}, 'What was chosen is not in this view.')]);
        if (this.frame) this.describe(this.frame);
      }
    } catch (error) {
      if (!signal.aborted && error instanceof Error) this.fill([element('p', { role: 'alert' }, error.message)]);
    }
    if (signal.aborted) return;
    panel.ariaBusy = 'false';
    this.remember();
    this.draw();
  }

  /** @param {Node[]} content */
  fill(content) {
    byId('explanation', HTMLElement).replaceChildren(...content);
    byId('panel', HTMLElement).hidden = false;
  }

  close() {
    const panel = byId('panel', HTMLElement);
    if (panel.contains(document.activeElement)) this.canvas.focus();
    this.explaining.abort();
    this.view.chosen = this.chain = null;
    panel.hidden = true;
    panel.ariaBusy = 'false';
    this.point(null);
    this.moved();
  }

  /**
   * Makes a change that the browser's Back undoes.
   * @param {() => void} change
   */
  leap(change) {
    this.remember();
    change();
    history.pushState(null, '', this.view.query);
    this.moved();
  }

  /** @param {Span} span */
  reveal(span) {
    this.leap(() => this.view.reveal(span));
  }

  /** @type {(a: Point, b: Point) => void} */
  zoomToBox(a, b) {
    const { view } = this;
    const [first, last] = [view.rank(Math.min(a.y, b.y)), view.rank(Math.max(a.y, b.y))];
    this.leap(() => {
      view.showTime(view.time(Math.min(a.x, b.x)), view.time(Math.max(a.x, b.x) + 1));
      view.showRanks(first, last - first + 1);
    });
  }
}

new Timeline().start();
