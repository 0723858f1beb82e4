// Draws the timeline. A frame is drawn wherever the view now puts it, so zooming never waits for the server.
/** @import { Frame, Palette } from './frame.js' */
/** @import { Chain, Point, Span } from './types.js' */
/** @import { View } from './view.js' */
import { clamp, margin, roundStep } from './view.js';

// A rank of stackedFrom pixels or more shows its stack, in lanes under a band.
const stackedFrom = 100;
const bandHeight = 28;
const laneHeight = 17;

const tallestQueue = 28;

/** Layout divides a rank's height among its own band, its stack, its queues and the gap to the next. */
export class Layout {
  /**
   * @param {View} view
   * @param {Frame | null} frame
   */
  constructor(view, frame) {
    this.view = view;
    this.frame = frame;
    this.gap = view.rankHeight < 6 ? 0 : clamp(Math.round(view.rankHeight / 8), 1, 8);
    const queues = frame?.mostQueues ?? 0;
    this.queue = Math.min(tallestQueue, (view.rankHeight - this.gap) / (queues + 1));
    /** The height above the queues. */
    this.own = view.rankHeight - this.gap - queues * this.queue;
    this.stacked = this.own + this.gap >= stackedFrom && frame?.data.group === 1 && frame.data.calls.length > 0;
    this.band = this.stacked ? bandHeight : this.own;
  }

  /**
   * The band of a thread: its own if it is a queue that is shown, and else its rank's.
   * @type {(rank: number, thread?: number) => {top: number, height: number}}
   */
  of(rank, thread) {
    const i = this.frame?.queuesOf(rank).findIndex((queue) => queue.thread === thread) ?? -1;
    return i < 0 ? { top: this.view.y(rank), height: this.band } : { top: this.view.y(rank) + this.own + i * this.queue, height: this.queue - 1 };
  }

  /** @type {(rank: number, y: number) => number | undefined} The queue at a height, if any. */
  thread(rank, y) { return this.frame?.queuesOf(rank)[Math.floor((y - this.view.y(rank) - this.own) / this.queue)]?.thread; }
}

export class Painter {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {View} view
   * @param {Palette} palette
   * @param {Frame | null} frame the latest
   */
  constructor(canvas, view, palette, frame) {
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    this.view = view;
    this.palette = palette;
    this.frame = frame;
    this.layout = new Layout(view, frame);
    this.gap = this.layout.gap;
    this.band = this.layout.band;
  }

  /**
   * @param {Frame | null} backdrop fills what the latest frame does not
   * @param {Chain | null} chain
   */
  paint(backdrop, chain) {
    const { pen, view, frame } = this;
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(margin.left, margin.top);
    pen.font = `12px ${getComputedStyle(pen.canvas).fontFamily}`;
    pen.textBaseline = 'middle';
    pen.imageSmoothingEnabled = false;
    this.axes();
    pen.rect(0, 0, view.width, view.height);
    pen.clip();
    if (backdrop && !frame?.covers(view)) this.picture(backdrop);
    if (frame) {
      this.picture(frame);
      this.gaps();
      this.queues(frame);
      if (this.layout.stacked) this.stacks(frame);
      if (view.messages && view.rankHeight >= 4) this.messages(frame);
      if (frame.data.group === 1) this.labels(frame);
    }
    if (chain?.links.length) this.chain(chain);
    if (frame && view.critical) this.criticalPath(frame);
  }

  /** @type {(time: number) => number} A canvas is not exact far outside itself. */
  x(time) { return clamp(this.view.x(time), -20, this.view.width + 20); }
  /** @type {(rank: number, thread?: number) => number} */
  middle(rank, thread) {
    const { top, height } = this.layout.of(rank, thread);
    return top + height / 2;
  }

  axes() {
    const { pen, view } = this;
    pen.fillStyle = this.palette.plain('muted');
    const room = pen.measureText(view.instant(view.to, view.span / 20)).width + 36;
    const step = roundStep(view.span * room / view.width);
    for (let n = Math.ceil(view.from / step); n * step < view.to; n++) {
      const x = Math.round(view.x(n * step));
      const label = view.instant(n * step, step);
      pen.fillRect(x, -16, 1, 14);
      if (x + pen.measureText(label).width + 5 < view.width) pen.fillText(label, x + 5, -10);
    }
    pen.textAlign = 'right';
    pen.fillText(view.setup.noun, -8, -10);
    const every = roundStep(Math.max(1, (view.rankHeight >= 14 ? 14 : 28) / view.rankHeight));
    for (let rank = Math.ceil(view.first / every) * every; rank <= view.last; rank += every) {
      pen.fillText(`${rank}`, -8, clamp(this.middle(rank), 6, view.height - 6));
    }
    pen.save();
    pen.font = pen.font.replace('12px', '11px');
    for (let rank = view.first; rank <= view.last && this.layout.queue >= 10; rank++) {
      for (const { thread, name } of this.frame?.queuesOf(rank) ?? []) pen.fillText(name, -24, this.middle(rank, thread), margin.left - 26);
    }
    pen.restore();
    pen.textAlign = 'left';
  }

  /** @param {Frame} frame */
  picture(frame) {
    const { view } = this;
    const { from, to, first, group } = frame.data;
    const [left, right] = [Math.max(from, view.from), Math.min(to, view.to)];
    const [top, bottom] = [Math.max(first, view.first), Math.min(frame.end, view.last + 1)];
    if (left >= right || top >= bottom) return;
    this.pen.drawImage(frame.image(view, this.palette),
      (left - from) / frame.step, (top - first) / group, (right - left) / frame.step, (bottom - top) / group,
      view.x(left), view.y(top), view.x(right) - view.x(left), view.y(bottom) - view.y(top));
  }

  gaps() {
    const { pen, view } = this;
    pen.fillStyle = this.palette.plain('card');
    for (let rank = view.first; this.gap && rank <= view.last; rank++) {
      const top = Math.round(view.y(rank) + this.band);
      pen.fillRect(0, top, view.width, Math.round(view.y(rank + 1)) - top);
    }
  }

  /** @param {Frame} frame */
  queues(frame) {
    const { view } = this;
    const [left, right] = [Math.max(frame.data.from, view.from), Math.min(frame.data.to, view.to)];
    for (let rank = view.first; rank <= view.last && left < right; rank++) {
      for (const { row, thread } of frame.queuesOf(rank)) {
        const { top, height } = this.layout.of(rank, thread);
        this.pen.drawImage(frame.image(view, this.palette), (left - frame.data.from) / frame.step, row, (right - left) / frame.step, 1,
          view.x(left), Math.round(top) + 1, view.x(right) - view.x(left), Math.round(top + height) - Math.round(top));
      }
    }
  }

  /**
   * Writes as much of a name as fits.
   * @type {(name: string, colour: string, left: number, right: number, y: number) => void}
   */
  label(name, colour, left, right, y) {
    left = Math.max(left, 0) + 5;
    const room = Math.min(right, this.view.width) - left - 3;
    if (room < 38) return;
    const width = this.pen.measureText(name).width;
    this.pen.fillStyle = this.palette.text(colour);
    this.pen.fillText(width <= room ? name : `${name.slice(0, Math.max(0, name.length * room / width - 2))}…`, left, y + 0.5, room);
  }

  /**
   * Names the stretches of one call path in each row, and parts those that are wide.
   * @param {Frame} frame
   */
  labels(frame) {
    const { view } = this;
    for (let rank = Math.max(frame.data.first, view.first); rank <= Math.min(frame.end - 1, view.last); rank++) {
      for (const { row, thread } of [{ row: rank - frame.data.first, thread: 0 }, ...frame.queuesOf(rank)]) {
        const band = this.layout.of(rank, thread);
        if (band.height >= 13) this.labelRow(frame, row * frame.data.columns, band);
      }
    }
  }

  /** @type {(frame: Frame, start: number, band: {top: number, height: number}) => void} */
  labelRow(frame, start, { top, height }) {
    const { pen, view } = this;
    const { columns, paths } = frame.data;
    const waits = (/** @type {number} */ column) => frame.waiting[start + column] > 50;
    for (let column = 0, end = 1; column < columns; column = end++) {
      const path = frame.pixels[start + column];
      while (end < columns && frame.pixels[start + end] === path && waits(end) === waits(column)) end++;
      const [left, right] = [this.x(frame.start(column)), this.x(frame.start(end))];
      if (right - left < 40 || !path) continue;
      pen.fillStyle = this.palette.plain('card');
      if (end < columns && frame.pixels[start + end] !== path) pen.fillRect(Math.round(right) - 1, top, 1, height);
      const colour = waits(column) ? frame.waitColour(frame.kinds[start + column], view.byWait) : frame.pathColour(path, view.byWait);
      this.label(paths[path].name, colour, left, right, top + height / 2);
    }
  }

  /**
   * Draws each call in the lane of its depth. If the lanes are too few, callers that fill the view go first.
   * @param {Frame} frame
   */
  stacks(frame) {
    const { pen, view } = this;
    const lanes = Math.floor((this.layout.own - bandHeight - 2) / laneHeight);
    for (let rank = view.first; rank <= view.last; rank++) {
      const calls = frame.data.calls.filter(([row, enter, leave]) => row === rank - frame.data.first && enter < view.to && leave > view.from);
      const deepest = calls.reduce((most, call) => Math.max(most, frame.depths[call[3]]), 0);
      const filling = calls.filter(([, enter, leave]) => leave - enter >= 0.9 * view.span).length;
      const skipped = clamp(deepest + 1 - lanes, 0, filling);
      for (const [, enter, leave, path] of calls) {
        const lane = frame.depths[path] - skipped;
        if (lane < 0 || lane >= lanes) continue;
        const [left, right, y] = [this.x(enter), this.x(leave), Math.round(view.y(rank)) + bandHeight + 2 + lane * laneHeight];
        const colour = frame.pathColour(path, view.byWait);
        pen.fillStyle = this.palette.fill(colour);
        pen.fillRect(left, y, Math.max(right - left - 1, 0.5), laneHeight - 1);
        this.label(frame.data.paths[path].name, colour, left, right, y + laneHeight / 2 - 1);
      }
    }
  }

  /**
   * Adds an arrow to the pen's path.
   * @type {(from: Point, to: Point, head: number) => void}
   */
  arrow(from, to, head) {
    const angle = Math.atan2(to.y - from.y, to.x - from.x);
    this.pen.moveTo(from.x, from.y);
    this.pen.lineTo(to.x, to.y);
    for (const turn of [-0.45, 0.45]) {
      this.pen.moveTo(to.x - head * Math.cos(angle + turn), to.y - head * Math.sin(angle + turn));
      this.pen.lineTo(to.x, to.y);
    }
  }

  /**
   * Strokes the pen's path with a rim, so that it shows on any colour.
   * @type {(colour: string, width: number) => void}
   */
  stroke(colour, width) {
    const { pen } = this;
    for (const [name, extra] of /** @type {const} */ ([['card', 2], [colour, 0]])) {
      pen.strokeStyle = this.palette.plain(name);
      pen.lineWidth = width + extra;
      pen.stroke();
    }
  }

  /** @param {Frame} frame */
  messages({ data: { messages } }) {
    const { pen, view } = this;
    pen.strokeStyle = this.palette.plain('ink');
    pen.globalAlpha = clamp(9 / Math.sqrt(messages.length), 0.2, 0.8);
    pen.beginPath();
    for (const [sender, sent, receiver, received, , , senderThread, receiverThread] of messages) {
      this.arrow({ x: view.x(sent), y: this.middle(sender, senderThread) }, { x: view.x(received), y: this.middle(receiver, receiverThread) }, Math.min(7, view.rankHeight / 2));
    }
    pen.stroke();
    pen.globalAlpha = 1;
  }

  /**
   * Underlines the ranks on the critical path. A row that is too thin for that is drawn thicker, between two lines.
   * @param {Frame} frame
   */
  criticalPath(frame) {
    const { pen, view } = this;
    const { critical, first, group } = frame.data;
    const thin = this.band < 13 && !frame.mostQueues;
    const threads = frame.criticalThreads;
    const y = (/** @type {number} */ column) => {
      const { top, height } = this.layout.of(critical[column], threads[column]);
      return Math.round(clamp(top + (thin ? height / 2 : height - 1), -9, view.height + 9));
    };
    const runs = [];
    for (let column = 0, end = 1; column < critical.length; column = end++) {
      while (critical[end] === critical[column] && (!frame.mostQueues || threads[end] === threads[column])) end++;
      if (critical[column] >= 0) runs.push({ column, end, left: this.x(frame.start(column)), right: this.x(frame.start(end)) });
    }
    pen.fillStyle = this.palette.plain('ink');
    pen.globalAlpha = clamp(30 / runs.length, 0.12, 1);
    for (const { column, end, right } of runs) if (critical[end] >= 0) pen.fillRect(Math.round(right), y(column), 1, y(end) - y(column));
    pen.globalAlpha = 1;
    pen.beginPath();
    for (const { column, left, right } of runs) {
      pen.moveTo(left, y(column));
      pen.lineTo(right, y(column));
    }
    this.stroke('ink', thin ? 8 : frame.mostQueues ? 2 : 4);
    for (const { column, end } of thin ? runs : []) {
      const [left, right] = [view.x(frame.start(column)), view.x(frame.start(end))];
      pen.drawImage(frame.image(view, this.palette), column, Math.floor((critical[column] - first) / group), end - column, 1, left, y(column) - 2, right - left, 4);
    }
  }

  /**
   * Fades all but a chain, and numbers its parts as the panel does.
   * @param {Chain} chain
   */
  chain({ links, origin }) {
    const { pen, view } = this;
    /** @type {(span: Span) => [number, number, number, number]} */
    const box = ({ rank, thread, from, to }) => {
      const tall = Math.max(this.layout.of(rank, thread).height, 4);
      return [this.x(from), this.middle(rank, thread) - tall / 2, Math.max(2, this.x(to) - this.x(from)), tall];
    };
    const boxes = [...links, ...origin ? [origin] : []].map(box);
    pen.beginPath();
    for (const each of boxes) pen.rect(...each);
    pen.rect(0, 0, view.width, view.height);
    pen.fillStyle = this.palette.plain('card');
    pen.globalAlpha = 0.22;
    pen.fill('evenodd');
    pen.globalAlpha = 1;
    pen.beginPath();
    for (const each of boxes) pen.rect(...each);
    for (const { rank, thread, cause, causeThread, to } of links) {
      this.arrow({ x: this.x(to), y: clamp(this.middle(cause, causeThread), -20, view.height + 20) },
        { x: this.x(to), y: clamp(this.middle(rank, thread), -20, view.height + 20) }, 9);
    }
    this.stroke('ink', 1.5);
    pen.textAlign = 'center';
    boxes.forEach(([left, top, width, tall], i) => {
      const x = width > 140 ? Math.min(left + width, view.width) - 22 : left - 12;
      pen.beginPath();
      pen.arc(x, top + tall / 2, 9, 0, 2 * Math.PI);
      pen.fillStyle = this.palette.plain('ink');
      pen.fill();
      pen.fillStyle = this.palette.plain('card');
      pen.fillText(`${i + 1}`, x, top + tall / 2 + 1, 15);
    });
  }

  /**
   * Outlines the cursor, or the box that is being dragged.
   * @type {(from: Point, to: Point) => void}
   */
  outline(from, to) {
    this.pen.beginPath();
    this.pen.rect(from.x, from.y, to.x - from.x, to.y - from.y);
    this.stroke('ink', 1.5);
  }
}
