// The timeline's state: what is looked at, the frames that show it, and what has been chosen in it.
/** @import { Chain, Point, Span } from './types.js' */
/** @typedef {NonNullable<ReturnType<Frame['at']>>} Pixel */
import { byId, element, say, unreachable } from './dom.js';
import { chainPanel, messageList, stackPanel, status, tip } from './explain.js';
import { Frame, Palette } from './frame.js';
import { listen } from './input.js';
import { Layout, Painter } from './paint.js';
import { clamp, margin, View } from './view.js';

// The server is asked once the view has been still for settle ms. If the trace
// takes longer than patience, the stored overview stands in for it.
const settle = 25;
const patience = 300;
// Turns of the wheel, or repeats of a key, that follow each other within so many ms are one step for Back.
const gestureGap = 600;
// The panel takes so many pixels, with some to spare.
const panelRoom = 380;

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
  /** The latest gesture that changed the view, and when. */
  gesture = { name: '', time: 0 };

  start() {
    const restore = () => {
      const complaint = this.view.restore(location.search);
      const { chosen } = this.view;
      this.gesture.name = '';
      if (chosen) this.explain({ rank: chosen.rank, thread: chosen.thread, from: chosen.time, to: chosen.time });
      else this.close();
      this.resize();
      this.complain(complaint);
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
    // The names of streams need a wider axis.
    margin.left = view.setup.queues ? clamp(Math.round(innerWidth / 4), 64, 150) : 64;
    byId('panel', HTMLElement).parentElement?.style.setProperty('--axis', `${margin.left}px`);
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
    const [ranks, launches, open] = ['ranks', 'launches', 'open'].map((id) => /** @type {HTMLInputElement | null} */ (document.getElementById(id)));
    if (ranks && ranks.ariaInvalid !== 'true') ranks.value = view.ranks;
    if (launches) launches.checked = view.launches;
    if (open) Object.assign(open, { checked: view.open === 'all', indeterminate: view.open !== 'all' && view.open.length > 0 });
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

  /** @param {string} words on what is wrong with the ranks that were asked for, or none */
  complain(words) {
    say('ranks-error', words);
    byId('ranks', HTMLInputElement).ariaInvalid = `${words !== ''}`;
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
    const { rows } = view;
    const arrows = ['messages', 'launches'].filter((_, i) => !rows.hasArrows || ![view.messages, view.launches][i]).map((name) => `&${name}=off`).join('');
    const query = `frame?from=${view.from}&to=${view.to}&first=${view.first}&last=${view.last}&columns=${view.width}&rows=${rows.asked}&open=${rows.open}${arrows}`.replaceAll('+', '');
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

  /**
   * What is drawn at a point. Where the critical path covers thin rows, that is the rank which is on it.
   * @param {Point} at
   * @returns {Pixel | null}
   */
  pixel({ x, y }) {
    const { frame, view } = this;
    if (!frame) return null;
    const layout = new Layout(view, frame);
    for (const time of view.critical ? [0, -1, 1, -2, 2].map((dx) => view.time(x + dx)) : []) {
      const column = frame.column(time);
      const rank = frame.data.critical[column];
      const pixel = rank >= view.first && rank <= view.last && layout.thickens(rank, y) && frame.at(rank, time);
      if (pixel) return pixel.rank === rank ? pixel : { ...pixel, rank, row: -1, path: 0, waiting: 0, critical: frame.criticalThreads[column] };
    }
    const { rank, thread } = view.rows.at(y);
    return frame.at(rank, view.time(x), thread);
  }

  showTip() {
    const { pointer, frame, view } = this;
    const box = byId('tip', HTMLElement);
    const pixel = pointer && this.pixel(pointer);
    box.hidden = !pixel;
    if (!pointer || !pixel || !frame) return;
    box.replaceChildren(...tip(frame, pixel, view));
    /** @type {(at: number, size: number, room: number) => number} */
    const beside = (at, size, room) => at + 16 + size < room ? at + 16 : Math.max(0, at - 12 - size);
    const { clientWidth, clientHeight } = this.canvas;
    box.style.translate = `${beside(margin.left + pointer.x, box.offsetWidth, clientWidth)}px ${beside(margin.top + pointer.y, box.offsetHeight, clientHeight)}px`;
  }

  /** @param {Point} at */
  choose(at) {
    const { frame, view } = this;
    const pixel = this.pixel(at);
    if (!pixel || !frame) return;
    const panel = byId('panel', HTMLElement);
    if (panel.hidden || panel.dataset.over) {
      const low = this.canvas.getBoundingClientRect().top + margin.top + at.y > innerHeight / 2;
      panel.dataset.over = `${at.x > view.width - panelRoom ? 'left' : 'right'} ${low ? 'top' : 'bottom'}`;
    }
    view.chosen = { rank: pixel.rank, time: pixel.time, thread: pixel.thread };
    const { name } = frame.data.paths[pixel.path];
    if (pixel.waiting) this.explain(pixel);
    else this.explain(pixel, (finer, part) => pixel.row < 0 ? part.critical >= 0 : finer.data.paths[part.path].name === name);
  }

  /**
   * Reads a span of one lane closely, and finds its part that is nearest to a time, if possible among those that pass a test.
   * @type {(span: Span, time: number, signal: AbortSignal, test?: (frame: Frame, part: Pixel) => boolean) => Promise<{frame: Frame, pixel?: Pixel}>}
   */
  async inspect({ rank, thread, from, to }, time, signal, test) {
    const open = thread === undefined ? '' : rank;
    const query = `frame?from=${from}&to=${to}&first=${rank}&last=${rank}&columns=64&rows=1&open=${open}&messages=off`.replaceAll('+', '');
    const frame = new Frame(await this.ask(query, signal), this.view.setup);
    const times = Array.from({ length: frame.data.columns }, (_, column) => column === frame.column(time) && from < to ? time : frame.start(column + 0.5));
    const parts = times.sort((a, b) => Math.abs(a - time) - Math.abs(b - time)).flatMap((at) => frame.at(rank, at, thread) ?? []).filter((part) => part.rank === rank);
    return { frame, pixel: parts.find((part) => test?.(frame, part)) ?? parts[0] };
  }

  /**
   * Opens the panel on the longest wait in a span, or else on the calls there.
   * @param {Span} span
   * @param {(frame: Frame, part: Pixel) => boolean} [isMeant] is given if no wait was chosen, and tells the part of the span that was
   */
  async explain(span, isMeant) {
    this.explaining.abort();
    const { signal } = this.explaining = new AbortController();
    const { view } = this;
    const { rank, thread, from, to } = span;
    const panel = byId('panel', HTMLElement);
    const reveal = (/** @type {Span} */ part) => this.leap(() => view.reveal(part));
    this.chain = null;
    this.fill([element('small', {}, 'Looking…')]);
    panel.ariaBusy = 'true';
    try {
      const query = new URLSearchParams({ rank: `${rank}`, from: `${from}`, to: `${to}`, ...thread === undefined ? {} : { thread: `${thread}` } });
      const chain = this.chain = /** @type {Chain | null} */ (isMeant ? null : await this.ask(`chain?${query}`, signal));
      const wait = chain?.links[0];
      const time = wait ? (wait.from + wait.to) / 2 : view.chosen?.time ?? from;
      const { frame, pixel } = await this.inspect(wait ? { rank, thread: wait.thread || undefined, from: time, to: time } : span, time, signal, isMeant);
      view.chosen = { rank, thread, time: isMeant && pixel ? pixel.time : time };
      if (chain && wait) this.fill(chainPanel(chain, pixel ? messageList(frame, pixel) : '', view.setup, reveal));
      else this.fill(pixel ? stackPanel(frame, pixel, view, reveal) : [element('p', {}, 'Only the trace has these calls.')]);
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
    delete panel.dataset.over;
    panel.ariaBusy = 'false';
    this.point(null);
    this.moved();
  }

  /**
   * Makes a change that the browser's Back undoes.
   * @param {() => void} change
   * @param {string} gesture names one whose changes are undone together, or is empty
   * @param {number} gap in ms, after which the same gesture is a new one
   */
  leap(change, gesture = '', gap = gestureGap) {
    const goesOn = gesture !== '' && gesture === this.gesture.name && performance.now() - this.gesture.time < gap;
    const before = this.view.query;
    if (!goesOn) this.remember();
    this.complain('');
    change();
    const changed = this.view.query !== before;
    if (changed && !goesOn) history.pushState(null, '', this.view.query);
    if (changed || goesOn) this.gesture = { name: gesture, time: performance.now() };
    this.moved();
  }

  /** @type {(a: Point, b: Point) => void} */
  zoomToBox(a, b) {
    const { view } = this;
    const [first, last] = [Math.min(a.y, b.y), Math.max(a.y, b.y)].map((y) => view.rows.at(y).rank);
    this.leap(() => {
      view.showTime(view.time(Math.min(a.x, b.x)), view.time(Math.max(a.x, b.x) + 1));
      view.showRanks(first, last - first + 1);
    });
  }
}

new Timeline().start();
