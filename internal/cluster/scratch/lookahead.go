package scratch

// fetchesAhead is how many blobs a Lookahead asks for at once. Each holds a few blocks of memory meanwhile.
const fetchesAhead = 8

// Lookahead opens blobs for a reader that is known to begin with some ranges, in their order. If the store is on a
// server, it fetches the next few meanwhile, so that a task with many inputs does not wait for each in turn.
// It is not safe for concurrent use.
type Lookahead struct {
	store Store
	job   string
	// ranges is those that are still to be fetched, and fetching is keyed by blob.
	ranges   []Range
	fetching map[string]chan error
}

// NewLookahead starts nothing yet. Close it at the end.
func NewLookahead(store Store, job string, ranges []Range) *Lookahead {
	if !isFar(store) || len(ranges) < 2 {
		ranges = nil
	}
	return &Lookahead{store: store, job: job, ranges: ranges, fetching: map[string]chan error{}}
}

func isFar(store Store) bool {
	if c, wrapped := store.(checked); wrapped {
		store = c.Store
	}
	_, far := store.(*remote)
	return far
}

// Open is Store.Open.
func (l *Lookahead) Open(name string) (Blob, error) {
	for len(l.ranges) > 0 && len(l.fetching) < fetchesAhead {
		next := l.ranges[0]
		for len(l.ranges) > 0 && l.ranges[0].Blob == next.Blob {
			l.ranges = l.ranges[1:]
		}
		if l.fetching[next.Blob] == nil {
			done := make(chan error, 1)
			l.fetching[next.Blob] = done
			go func() { done <- l.fetch(next) }()
		}
	}
	if done := l.fetching[name]; done != nil {
		delete(l.fetching, name)
		if err := <-done; err != nil {
			return nil, err
		}
	}
	return l.store.Open(l.job, name)
}

// fetch brings the start of a range into the store's cache.
func (l *Lookahead) fetch(r Range) error {
	blob, err := l.store.Open(l.job, r.Blob)
	if err != nil {
		return err
	}
	defer blob.Close() //nolint:errcheck // It was only read.
	_, err = blob.ReadAt(make([]byte, min(1, r.Length)), r.Offset)
	return err
}

// Close waits for the fetches that nobody came for.
func (l *Lookahead) Close() {
	for _, done := range l.fetching {
		<-done
	}
}
