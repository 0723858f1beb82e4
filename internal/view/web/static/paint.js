// Draws the timeline. A frame is drawn wherever the view now puts it, so zooming never waits for the server.
/** @import { Frame, Palette } from './frame.js' */
/** @import { Chain, Point, Span } from './types.js' */
/** @import { View } from './view.js' */
import { lacking } from './frame.js';
import { clamp, margin, roundStep } from './view.js';

// A row of stackedFrom pixels or more shows its stack, in levels under a band.
const stackedFrom = 100;
const bandHeight = 28;
const levelHeight = 17;
// A band has labels from this height on. A thinner one is drawn thicker where it is on the critical path.
const labelledFrom = 13;
const thickPath = 8;
// So many messages to ranks outside the view still get their numbers.
const mostLabelledPeers = 60;

/** Layout divides a row's height among its band, its stack and the gap to the next. */
export class Layout {
  /**
   * @param {View} view
   * @param {Frame | null} frame
   */
  constructor({ rows }, frame) {
    this.rows = rows;
    this.gap = rows.height < 6 ? 0 : clamp(Math.round(rows.height / (rows.open.length ? 4 : 8)), 1, 8);
    this.stacked = rows.height >= stackedFrom && frame?.data.group === 1 && frame.data.calls.length > 0;
    this.thin = rows.height - this.gap < labelledFrom && !rows.open.length;
  }

  /**
   * The band of a thread: its own if its rank is open, and else the rank's. The threads of one rank lie close together.
   * @type {(rank: number, thread?: number) => {top: number, height: number}}
   */
  of(rank, thread = 0) {
    const { rows } = this;
    const gap = thread < rows.further(rank) ? Math.min(this.gap, 1) : this.gap;
    return { top: rows.y(rank, thread), height: this.stacked ? bandHeight : rows.height - gap };
  }

  /** @type {(rank: number, thread?: number) => number} */
  middle(rank, thread) {
    const { top, height } = this.of(rank, thread);
    return top + height / 2;
  }

  /** @type {(rank: number, y: number) => boolean} Whether a height is covered by a thin row that is drawn thicker. */
  thickens(rank, y) { return this.thin && Math.abs(this.middle(rank) - y) <= thickPath / 2 + 2; }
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
    this.rows = view.rows;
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
    this.timeAxis();
    this.rankAxis();
    pen.rect(0, 0, view.width, view.height);
    pen.clip();
    if (backdrop && !frame?.covers(view)) this.picture(backdrop);
    if (frame) {
      this.picture(frame);
      this.gaps();
      if (this.layout.stacked) this.stacks(frame);
      if (this.rows.hasArrows && view.messages) this.messages(frame);
      if (this.rows.hasArrows && view.launches) this.launches(frame);
      if (frame.data.group === 1) this.labels(frame);
    }
    if (view.setup.last < view.to - view.setup.tick / 2) this.traceEnd();
    if (chain?.links.length) this.chain(chain);
    if (frame && view.critical) this.criticalPath(frame);
  }

  /** @type {(time: number) => number} A canvas is not exact far outside itself. */
  x(time) { return clamp(this.view.x(time), -20, this.view.width + 20); }
  /** @type {(rank: number, thread?: number) => number} A rank outside the view lies on its edge. */
  middle(rank, thread) { return clamp(this.layout.middle(rank, thread), 0, this.view.height); }

  timeAxis() {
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
  }

  rankAxis() {
    const { pen, view, rows } = this;
    pen.save();
    pen.textAlign = 'right';
    pen.fillText(view.setup.noun, -8, -10);
    const every = roundStep(Math.max(1, (rows.height >= 14 ? 14 : 28) / rows.height));
    const numbered = rows.open.length ? rows.lanes().filter(({ thread }) => !thread).map(({ rank }) => rank) : [];
    for (let rank = Math.ceil(view.first / every) * every; !rows.open.length && rank <= view.last; rank += every) numbered.push(rank);
    let free = -Infinity;
    for (const rank of numbered) {
      const y = clamp(this.middle(rank), 6, view.height - 6);
      if (y < free) continue;
      free = y + 12;
      const mark = view.threads[rank] < 2 ? '' : rows.isOpen(rank) ? '▾ ' : '▸ ';
      pen.fillStyle = this.palette.plain(rows.isOpen(rank) ? 'ink' : 'muted');
      pen.fillText(`${mark}${rank}`, -8, y);
    }
    pen.font = pen.font.replace('12px', '11px');
    pen.fillStyle = this.palette.plain('muted');
    for (const { rank, thread } of rows.height >= 10 ? rows.lanes() : []) {
      if (thread) pen.fillText(this.frame?.laneName(rank, thread) ?? '', -8, this.middle(rank, thread), margin.left - 10);
    }
    pen.restore();
  }

  /** @param {Frame} frame */
  picture(frame) {
    const { view, rows } = this;
    const { from, to, first, group } = frame.data;
    const [left, right] = [Math.max(from, view.from), Math.min(to, view.to)];
    const [top, bottom] = [Math.max(first, view.first), Math.min(frame.end, view.last + 1)];
    if (left >= right || top >= bottom) return;
    /** @type {(row: number, count: number, y: number, until: number) => void} */
    const draw = (row, count, y, until) => this.pen.drawImage(frame.image(view, this.palette),
      (left - from) / frame.step, row, (right - left) / frame.step, count, view.x(left), y, view.x(right) - view.x(left), until - y);
    if (!rows.open.length) return draw((top - first) / group, (bottom - top) / group, rows.y(top), rows.y(bottom));
    for (const { rank, thread } of rows.lanes()) {
      const [row, y] = [frame.row(rank, thread), rows.y(rank, thread)];
      if (row >= 0) draw(row, 1, Math.round(y), Math.round(y + rows.height));
    }
  }

  gaps() {
    const { pen, view, rows, layout } = this;
    pen.fillStyle = this.palette.plain('card');
    for (const { rank, thread } of layout.gap ? rows.lanes() : []) {
      const { top, height } = layout.of(rank, thread);
      pen.fillRect(0, Math.round(top + height), view.width, Math.round(top + rows.height) - Math.round(top + height));
    }
  }

  /** Marks the last record, beyond which only stuck calls are drawn. */
  traceEnd() {
    const { pen, view } = this;
    pen.beginPath();
    pen.moveTo(this.x(view.setup.last), 0);
    pen.lineTo(this.x(view.setup.last), view.height);
    pen.setLineDash([4, 4]);
    this.stroke('ink', 1);
    pen.setLineDash([]);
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
    for (const { rank, thread } of this.rows.height >= labelledFrom ? this.rows.lanes() : []) {
      const [row, band] = [frame.row(rank, thread), this.layout.of(rank, thread)];
      if (row >= 0 && band.height >= labelledFrom) this.labelRow(frame, row * frame.data.columns, band);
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
   * Draws each call at the level of its depth. If the levels are too few, callers that fill the view go first.
   * @param {Frame} frame
   */
  stacks(frame) {
    const { pen, view, rows } = this;
    const levels = Math.floor((rows.height - this.layout.gap - bandHeight - 2) / levelHeight);
    for (const { rank, thread } of rows.lanes()) {
      const own = frame.row(rank, thread);
      const calls = frame.data.calls.filter(([row, enter, leave]) => row === own && enter < view.to && leave > view.from);
      const depths = calls.map((call) => frame.depths[call[3]]);
      // A worker's calls lie under those that forked it, and a kernel under those that launched it.
      const [outermost, deepest] = [Math.min(...depths), Math.max(...depths)];
      const filling = calls.filter(([, enter, leave]) => leave - enter >= 0.9 * view.span).length;
      const skipped = outermost + clamp(deepest - outermost + 1 - levels, 0, filling);
      for (const [, enter, leave, path] of calls) {
        const level = frame.depths[path] - skipped;
        if (level < 0 || level >= levels) continue;
        const [left, right, y] = [this.x(enter), this.x(leave), Math.round(rows.y(rank, thread)) + bandHeight + 2 + level * levelHeight];
        const colour = frame.pathColour(path, view.byWait);
        pen.fillStyle = this.palette.fill(colour);
        pen.fillRect(left, y, Math.max(right - left - 1, 0.5), levelHeight - 1);
        this.label(frame.data.paths[path].name, colour, left, right, y + levelHeight / 2 - 1);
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

  /**
   * Adds an arrow between two times, cut off at the sides of the view.
   * @type {(from: number, fromY: number, to: number, toY: number) => void}
   */
  flight(from, fromY, to, toY) {
    const [left, right] = [this.view.x(from), this.view.x(to)];
    /** @type {(x: number, y: number) => Point} */
    const cut = (x, y) => {
      const near = clamp(x, -20, this.view.width + 20);
      return { x: near, y: near === x || left === right ? y : fromY + (toY - fromY) * (near - left) / (right - left) };
    };
    this.arrow(cut(left, fromY), cut(right, toY), Math.min(7, this.rows.height / 2));
  }

  /**
   * Draws a message without a match dashed, and numbers the ends that lie on the edge.
   * @param {Frame} frame
   */
  messages({ data: { messages } }) {
    const { pen, view } = this;
    const side = (/** @type {number} */ rank) => rank < view.first ? -1 : rank > view.last ? 1 : 0;
    const shown = messages.filter(([sender, , receiver]) => side(sender) * side(receiver) < 1);
    pen.save();
    pen.lineWidth = 1;
    pen.strokeStyle = this.palette.plain('ink');
    pen.globalAlpha = clamp(9 / Math.sqrt(shown.length), 0.2, 0.8);
    for (const unmatched of [0, lacking.match]) {
      pen.setLineDash(unmatched ? [3, 3] : []);
      pen.beginPath();
      for (const [sender, sent, receiver, received, , , senderThread, receiverThread, lacks] of shown) {
        if ((lacks & lacking.match) === unmatched) this.flight(sent, this.middle(sender, senderThread), received, this.middle(receiver, receiverThread));
      }
      pen.stroke();
    }
    pen.restore();
    const outside = shown.flatMap(([sender, sent, receiver, received]) => side(sender) && side(receiver) ? [] : [[sender, sent], [receiver, received]])
      .filter(([rank, time]) => side(rank) && time >= view.from && time < view.to).sort((a, b) => a[1] - b[1]);
    const free = [0, 0, 0];
    for (const [rank, time] of outside.length <= mostLabelledPeers ? outside : []) {
      const [x, y, width] = [view.x(time) + 6, side(rank) < 0 ? 0 : view.height - 14, pen.measureText(`${rank}`).width + 6];
      if (x < free[1 + side(rank)]) continue;
      free[1 + side(rank)] = x + width + 2;
      pen.fillStyle = this.palette.plain('card');
      pen.fillRect(x, y, width, 14);
      pen.fillStyle = this.palette.plain('ink');
      pen.fillText(`${rank}`, x + 3, y + 8);
    }
  }

  /** @param {Frame} frame */
  launches({ data: { launches } }) {
    const { pen, rows } = this;
    pen.save();
    pen.lineWidth = 1;
    pen.strokeStyle = this.palette.plain('ink');
    pen.globalAlpha = clamp(5 / Math.sqrt(launches.length), 0.15, 0.7);
    pen.beginPath();
    for (const [rank, thread, launched, queue, began] of launches) {
      if (queue <= rows.further(rank)) this.flight(launched, this.middle(rank, thread), began, rows.y(rank, queue) + 2);
    }
    pen.stroke();
    pen.restore();
  }

  /**
   * Underlines the ranks on the critical path. A row that is too thin for that is drawn thicker, between two lines.
   * @param {Frame} frame
   */
  criticalPath(frame) {
    const { pen, view } = this;
    const { critical, first, group } = frame.data;
    const { thin } = this.layout;
    const threads = frame.criticalThreads;
    const y = (/** @type {number} */ column) => {
      const { top, height } = this.layout.of(critical[column], threads[column]);
      return Math.round(clamp(top + (thin ? height / 2 : height - 1), -9, view.height + 9));
    };
    const runs = [];
    for (let column = 0, end = 1; column < critical.length; column = end++) {
      while (critical[end] === critical[column] && (!this.rows.isOpen(critical[column]) || threads[end] === threads[column])) end++;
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
    this.stroke('ink', thin ? thickPath : this.rows.height < 30 && this.rows.open.length ? 2 : 4);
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
      return [this.x(from), this.layout.middle(rank, thread) - tall / 2, Math.max(2, this.x(to) - this.x(from)), tall];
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
    for (const { rank, thread, cause, causeThread, kind, to } of links) {
      if (kind !== view.setup.stuck) this.arrow({ x: this.x(to), y: this.middle(cause, causeThread) }, { x: this.x(to), y: this.middle(rank, thread) }, 9);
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
