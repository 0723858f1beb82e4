/** @import { Lane } from './types.js' */
/** @import { View } from './view.js' */

// The server draws at most so many ranks, and as many further threads.
const most = 512;
// Ranks open once each row can be so many pixels tall, and arrows are drawn from arrowsFrom on.
const opensFrom = 6;
const arrowsFrom = 4;

/** Rows shares a view's height equally among its ranks, and the further threads of those that are open. */
export class Rows {
  /** @type {Map<number, number>} How many rows each open rank has below its first, in the order of the ranks. */
  #further = new Map();
  /** @type {Lane[] | null} */
  #lanes = null;
  #made;

  /** @param {View} view */
  constructor({ first, last, count, height, open, threads }) {
    this.#made = { first, last, height, open };
    const grouped = count > Math.min(height, most);
    const candidates = open === 'all' ? Array.from({ length: grouped ? 0 : count }, (_, i) => first + i) : open;
    const wanted = candidates.filter((rank) => rank >= first && rank <= last && threads[rank] > 1);
    const further = wanted.reduce((sum, rank) => sum + threads[rank] - 1, 0);
    /** Whether ranks stay closed for want of room. */
    this.cramped = further > 0 && count > 1 && height / (count + further) < opensFrom;
    /** Whether a rank has more threads than are shown. */
    this.cutOff = !this.cramped && further > most;
    this.open = this.cramped ? [] : wanted;
    for (const rank of this.open) this.#further.set(rank, Math.min(threads[rank] - 1, most));
    this.count = this.open.reduce((sum, rank) => sum + this.further(rank), count);
    this.height = height / this.count;
    this.hasArrows = this.height >= arrowsFrom;
    /** How many rows of ranks to ask for. One of several ranks gets two pixels, so that it can be seen on its own. */
    this.asked = grouped ? Math.ceil(height / 2) : count;
  }

  /** @param {View} view */
  fits({ first, last, height, open }) {
    const made = this.#made;
    return first === made.first && last === made.last && height === made.height && open === made.open;
  }

  /** @param {number} rank */
  isOpen(rank) { return this.#further.has(rank); }
  /** @param {number} rank */
  further(rank) { return this.#further.get(rank) ?? 0; }

  /** @type {(rank: number, thread?: number) => number} The top of a thread's row, or of its rank's if it has none. */
  y(rank, thread = 0) {
    let row = rank - this.#made.first + (thread <= this.further(rank) ? thread : 0);
    for (const [other, further] of this.#further) if (other < rank) row += further;
    return row * this.height;
  }

  /** @param {number} y */
  index(y) { return Math.min(Math.max(Math.floor(y / this.height), 0), this.count - 1); }

  /** @type {(y: number) => Lane} */
  at(y) { return this.open.length ? this.lanes()[this.index(y)] : { rank: this.#made.first + this.index(y) }; }

  /** Lists the rows from the top. */
  lanes() {
    if (this.#lanes) return this.#lanes;
    this.#lanes = [];
    for (let rank = this.#made.first; rank <= this.#made.last; rank++) {
      if (!this.isOpen(rank)) this.#lanes.push({ rank });
      else for (let thread = 0; thread <= this.further(rank); thread++) this.#lanes.push({ rank, thread });
    }
    return this.#lanes;
  }
}
