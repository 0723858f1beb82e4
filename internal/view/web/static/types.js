// What the server sends to the timeline. Times are seconds, and a colour is a class of palette.css.

/**
 * @typedef {object} Setup
 * @property {string} url of the job
 * @property {number} ranks
 * @property {string} noun what the run calls a rank
 * @property {number} tick
 * @property {boolean} queues whether any rank has some, such as the streams of a GPU
 * @property {Packed} threads how many each rank has, with its queues
 * @property {number} last the time of the last record
 * @property {number} stuck the kind of waiting of a call that had not returned by then
 * @property {Record<number, {title: string, colour: string}>} kinds of waiting
 * @property {[number, number]} trace from the first record to the last, or a little beyond if ranks are stuck
 * @property {[number, number]} run without start-up and shut-down
 * @property {[number, number]} strip what the strip of waiting covers
 */

/** @typedef {{length: number, runs: string | null}} Packed each value and its count as varints, in base64 */
/** @typedef {{parent: number, name: string, source: string, colour: string}} Path a caller comes before its callees, and 0 is none */
/** @typedef {[row: number, enter: number, leave: number, path: number]} Call */
/** @typedef {[row: number, enter: number, sends: number, peer: number, bytes: number, tag: number, time: number]} Transfer a call's part in a message */
/**
 * @typedef {[sender: number, sent: number, receiver: number, received: number, bytes: number, tag: number,
 *   senderThread: number, receiverThread: number, lacks: number]} Message frame.js names the bits of lacks
 */
/** @typedef {[rank: number, thread: number, launched: number, queue: number, began: number]} Launch */
/** @typedef {{rank: number, thread?: number}} Lane a rank that is not open has no thread */

/**
 * @typedef {object} FrameData
 * @property {number} from
 * @property {number} to
 * @property {number} first the rank at which row 0 starts
 * @property {number} group how many ranks a row stands for
 * @property {number} rows
 * @property {{rank: number, thread: number, name: string}[]} lanes the further threads of the open ranks, each with a row, after those of the ranks
 * @property {number} columns
 * @property {boolean} exact whether it was read from the trace
 * @property {string} notice
 * @property {Path[]} paths
 * @property {number[]} critical the critical path's rank in each column, or -1
 * @property {Packed} criticalThreads its thread
 * @property {Packed} pixels each pixel's path
 * @property {Packed} offsets which rank of its group is shown, for each row or for each pixel
 * @property {Packed} waiting each pixel's percentage of waiting
 * @property {Packed} kinds each pixel's kind of waiting
 * @property {Call[]} calls
 * @property {Transfer[]} transfers
 * @property {Message[]} messages
 * @property {boolean} allMessages
 * @property {Launch[]} launches
 * @property {boolean} allLaunches
 */

/** @typedef {Lane & {from: number, to: number}} Span */
/** @typedef {Span & {thread: number, cause: number, causeThread: number, lane: string, causeLane: string, kind: number, call: string}} Link */
/** @typedef {Span & {thread: number, lane: string, call: string, source: string, lines: string, time: number, waiter: number}} Origin */
/** @typedef {{links: Link[], origin: Origin | null, stuck: string, notice: string}} Chain */
/** @typedef {{x: number, y: number}} Point in CSS pixels, from the plot's top left */

export {};
