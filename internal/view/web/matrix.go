package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	// matrixSide is the most blocks along a side of the matrix.
	matrixSide  = 64
	listedPairs = 12
)

// square is a part of the matrix: Size senders from Sender on, and as many receivers from Receiver on.
type square struct {
	Sender, Receiver, Size int
	ByCount                bool
}

func (s square) weight(e result.Edge) int64 {
	if s.ByCount {
		return e.Messages
	}
	return e.Bytes
}

func (s square) words(weight int64) string {
	if s.ByCount {
		return text.Plural(weight, "message")
	}
	return text.Bytes(weight)
}

func (s square) url(of *run) string {
	by := "bytes"
	if s.ByCount {
		by = "count"
	}
	return fmt.Sprintf("%s?by=%s&sender=%d&receiver=%d&size=%d", of.URL("messages"), by, s.Sender, s.Receiver, s.Size)
}

type matrixBlock struct {
	X, Y       int
	Shade      int
	Title, URL string
}

type matrixPage struct {
	square
	// Side is the number of blocks along a side, and Group that of ranks in a block.
	Side, Group              int
	LastSender, LastReceiver int
	Blocks                   []matrixBlock
	Least, Most, Whole       string
	Pairs                    []result.Edge
	// Sum is that of all blocks.
	Sum result.Edge
	// AllSends is set for a job that was stored without the messages of its scope, or without knowing which were received.
	AllSends bool
	// Unreceived counts the sends in scope that have no receive.
	Unreceived int64
	Others     []otherTransfer
}

// otherTransfer sums up the calls of one function that move data, or meet, without messages.
type otherTransfer struct {
	Name         string
	Count, Bytes int64
}

// otherTransfers lists the collectives and one-sided calls in scope, those with the most bytes first.
func (r *run) otherTransfers() (all []otherTransfer, err error) {
	index := map[string]int{}
	err = result.ReadRows(r.tables, result.SizeTable, func(row result.Sizes) error {
		if uint64(row.Path) >= uint64(len(r.Tree)) {
			return fmt.Errorf("job %s is damaged: its sizes name a call path that it lacks", r.ID)
		}
		node := &r.Tree[row.Path]
		if !slices.Contains([]result.Transfer{result.Collective, result.Met, result.Put, result.Got}, row.Transfer) || node.Traits.Has(trace.Init|trace.Finalize) {
			return nil
		}
		if _, known := index[node.Name]; !known {
			index[node.Name], all = len(all), append(all, otherTransfer{Name: r.name(int(row.Path))})
		}
		sum := &all[index[node.Name]]
		sum.Count, sum.Bytes = sum.Count+row.Count, sum.Bytes+row.Bytes
		return nil
	})
	slices.SortFunc(all, func(a, b otherTransfer) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name))
	})
	return all, err
}

func (r *request) matrix(of *run) (any, error) {
	p, ranks := parameters{request: r}, of.Summary.Ranks
	s := square{p.whole("sender", 0, ranks), p.whole("receiver", 0, ranks), max(1, p.whole("size", ranks, ranks+1)), r.FormValue("by") == "count"}
	if p.err != nil {
		return nil, p.err
	}
	s.Sender, s.Receiver = min(s.Sender, ranks-s.Size), min(s.Receiver, ranks-s.Size)
	m := &matrixPage{square: s, Group: (s.Size-1)/matrixSide + 1, LastSender: s.Sender + s.Size - 1, LastReceiver: s.Receiver + s.Size - 1}
	m.Side = (s.Size-1)/m.Group + 1
	if s.Size < ranks {
		m.Whole = square{Size: ranks, ByCount: s.ByCount}.url(of)
	}
	received, err := result.HasReceived(of.tables)
	if err != nil {
		return nil, err
	}
	table := result.EdgeTable
	if received {
		table = result.ReceivedTable
	}
	m.AllSends, m.Unreceived = !received && of.Summary.LeavesOutSends(), int64(of.Summary.Totals[metric.UnmatchedSends.Name()])
	if m.Others, err = of.otherTransfers(); err != nil {
		return nil, err
	}
	sums := make([]result.Edge, m.Side*m.Side)
	for shard := range of.Summary.Shards {
		err := result.ReadRowsFrom(of.tables, table(shard), int64(s.Sender), func(e result.Edge) error {
			if int(e.From) > m.LastSender {
				return result.ErrStop
			}
			if int(e.To) >= s.Receiver && int(e.To) <= m.LastReceiver {
				sum := &sums[(int(e.From)-s.Sender)/m.Group*m.Side+(int(e.To)-s.Receiver)/m.Group]
				sum.Messages, sum.Bytes = sum.Messages+e.Messages, sum.Bytes+e.Bytes
				m.Sum.Messages, m.Sum.Bytes = m.Sum.Messages+e.Messages, m.Sum.Bytes+e.Bytes
				m.rank(e)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	m.shade(of, sums)
	return m, nil
}

// Marks numbers the rows or the columns, from the rank first on: all of them if they are few.
func (m *matrixPage) Marks(first int) (marks []mark) {
	const few, some = 16, 8
	step := 1
	if m.Side > few {
		step = (m.Side-1)/some + 1
	}
	for i := 0; i < m.Side; i += step {
		marks = append(marks, mark{(float64(i) + 0.5) / float64(m.Side), fmt.Sprint(first + i*m.Group)})
	}
	return marks
}

// rank keeps an edge if it is among the heaviest.
func (m *matrixPage) rank(e result.Edge) {
	order := func(a, b result.Edge) int {
		return cmp.Or(cmp.Compare(m.weight(b), m.weight(a)), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	}
	if len(m.Pairs) == listedPairs && order(e, m.Pairs[listedPairs-1]) > 0 {
		return
	}
	at, _ := slices.BinarySearchFunc(m.Pairs, e, order)
	m.Pairs = slices.Insert(m.Pairs, at, e)
	m.Pairs = m.Pairs[:min(len(m.Pairs), listedPairs)]
}

// shade puts the blocks that have messages on a logarithmic scale of opacity, in percent.
func (m *matrixPage) shade(of *run, sums []result.Edge) {
	least, most := int64(math.MaxInt64), int64(0)
	for _, sum := range sums {
		if sum.Messages > 0 {
			least, most = min(least, m.weight(sum)), max(most, m.weight(sum))
		}
	}
	m.Least, m.Most = m.words(least), m.words(most)
	level := func(weight int64) float64 { return math.Log1p(float64(weight)) - math.Log1p(float64(least)) }
	span := func(first int) string {
		last := min(first+m.Group, of.Summary.Ranks) - 1
		if last == first {
			return fmt.Sprint(of.Noun(), " ", first)
		}
		return fmt.Sprintf("%ss %d-%d", of.Noun(), first, last)
	}
	for i, sum := range sums {
		if sum.Messages <= 0 {
			continue
		}
		b := matrixBlock{X: i % m.Side, Y: i / m.Side, Shade: 100}
		if most > least {
			b.Shade = 20 + int(80*level(m.weight(sum))/level(most))
		}
		sender, receiver := m.Sender+b.Y*m.Group, m.Receiver+b.X*m.Group
		b.Title = fmt.Sprintf("%s to %s: %s, %s", span(sender), span(receiver), text.Plural(sum.Messages, "message"), text.Bytes(sum.Bytes))
		if size := max(m.Group, matrixSide); m.Group > 1 {
			b.URL = square{sender, receiver, size, m.ByCount}.url(of)
		}
		m.Blocks = append(m.Blocks, b)
	}
}
