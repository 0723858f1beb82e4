package split

import (
	"maps"
	"slices"

	"longpole/internal/format/split/partners"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// noted marks the row of a message that has a note. A stream's k-th such row belongs to its k-th note of a message.
const noted = 1 << 62

// roomForNotes is how many notes of each of the two sorts a stream may have. Encoded, a note takes 10 to 20 bytes.
func roomForNotes(ranks int) int { return min(max(1<<21/max(ranks, 1), 256), table.MaxBlockRows) }

// A noteBlock has a stream's notes of one sort, as encoded rows.
type noteBlock struct {
	Stream Stream
	// Messages is set for rows of partners.Message. Otherwise they are partners.Collective, all on Comm.
	Messages bool
	Comm     trace.CommID
	Rows     []byte
	Count    int
	// Cut is set if the stream has further messages, for which there was no room.
	Cut bool
}

// notebook has the notes of a writer's current stream.
type notebook struct {
	room        int
	messages    []partners.Message
	cut         bool
	collectives map[trace.CommID][]partners.Collective
	// count is that of all communicators' notes.
	count int
}

// WriteOrdered writes the CollectiveEnd, on a Numbered communicator, of a collective that began at start and whose true number
// the trace lacks. Its Request counts the rank's collectives on that communicator, over all threads, in the order in which they
// were issued and without gaps. Either all of a communicator's collectives are written so, or none.
//
// Join aligns the members' sequences by Collective, size (the larger of Bytes and Received, 0 if unknown) and time, and renumbers
// them. Those for which no alignment is certain stay unmatched, with a Caveat.
func (w *Writer) WriteOrdered(e *trace.Event, start trace.Ticks) {
	w.Write(e)
	n := &w.notes
	if n.collectives == nil {
		n.collectives = map[trace.CommID][]partners.Collective{}
	}
	// A communicator that is first used late still gets enough notes to be aligned by.
	const leastEach = 32
	if notes := n.collectives[e.Comm]; n.count < n.room || len(notes) < leastEach {
		n.count++
		n.collectives[e.Comm] = append(notes, partners.Collective{
			Number: int64(e.Request), Span: w.retimed(trace.Span{From: start, To: e.Time}), Kind: int64(e.Collective), Size: max(e.Bytes, e.Received),
		})
	}
}

// WriteMessage writes a Send, SendStart, Receive or ReceiveDone of a library in which a send waits for its receive, as in NCCL
// and gloo. span reaches from the posting to the end of the call or kernel. Write all of a communicator's messages so.
//
// If Peer is known, Join makes it NoRank where the other end lies outside that rank's recording, so that first in, first out
// pairs the rest rightly. If Peer is NoRank, Join fills it in where the times leave no doubt, and adds a Caveat that says how often,
// and that record_shapes=True records peers. Both ends must have the same Comm and Tag, and the same Bytes unless one has 0.
func (w *Writer) WriteMessage(e *trace.Event, span trace.Span) {
	if e.Comm == trace.NoComm {
		w.Write(e)
		return
	}
	n := &w.notes
	if n.cut = len(n.messages) == n.room; n.cut {
		w.Write(e)
		return
	}
	w.write(e, noted)
	note := noteOf(e)
	note.Span = w.retimed(span)
	n.messages = append(n.messages, note)
}

func sends(kind trace.Kind) bool { return kind == trace.Send || kind == trace.SendStart }

func noteOf(e *trace.Event) partners.Message {
	note := partners.Message{Peer: trace.Rank(e.Peer), Comm: int64(e.Comm), Tag: int64(e.Tag), Size: e.Bytes}
	if sends(e.Kind) {
		note.Side = partners.Sends
	}
	return note
}

func (w *Writer) retimed(span trace.Span) trace.Span {
	if w.Retime == nil {
		return span
	}
	return trace.Span{From: w.Retime(span.From), To: w.Retime(span.To)}
}

func (w *Writer) flushNotes() {
	n := &w.notes
	if len(n.messages) == 0 && len(n.collectives) == 0 {
		return
	}
	var blocks []noteBlock
	if len(n.messages) > 0 {
		blocks = append(blocks, noteBlock{Stream: w.stream, Messages: true, Rows: table.Encode(nil, n.messages), Count: len(n.messages), Cut: n.cut})
	}
	for _, comm := range slices.Sorted(maps.Keys(n.collectives)) {
		notes := n.collectives[comm]
		blocks = append(blocks, noteBlock{Stream: w.stream, Comm: comm, Rows: table.Encode(nil, notes), Count: len(notes)})
	}
	*n = notebook{room: n.room}
	w.output.mutex.Lock()
	defer w.output.mutex.Unlock()
	w.output.Notes = append(w.output.Notes, blocks...)
}
