package result

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"longpole/internal/table"
)

// ErrStop ends PagesFrom or ReadRowsFrom early, and without an error, when their visitor returns it.
var ErrStop = errors.New("enough was read")

// A Seeker is a PageReader that can start in the middle of a table. Call it through PagesFrom.
type Seeker interface {
	PagesFrom(table string, key []byte, visit func(key, page []byte) error) error
}

// A Lister is a PageReader that knows which tables have pages, as those of the store and of a server do.
type Lister interface {
	// TableNames is sorted.
	TableNames() ([]string, error)
}

// PagesFrom visits a table in key order, starting at the page that would hold key:
// the last whose key is not greater, or else the first.
func PagesFrom(r PageReader, table string, key []byte, visit func(key, page []byte) error) (err error) {
	if seeker, ok := r.(Seeker); ok {
		err = seeker.PagesFrom(table, key, visit)
	} else {
		err = skipTo(r, table, key, visit)
	}
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

func skipTo(r PageReader, table string, start []byte, visit func(key, page []byte) error) error {
	var heldKey, heldPage []byte
	holding := false
	release := func() error {
		if !holding {
			return nil
		}
		holding = false
		return visit(heldKey, heldPage)
	}
	err := r.Pages(table, func(key, page []byte) error {
		if bytes.Compare(key, start) <= 0 {
			heldKey, heldPage, holding = append(heldKey[:0], key...), append(heldPage[:0], page...), true
			return nil
		}
		if err := release(); err != nil {
			return err
		}
		return visit(key, page)
	})
	if err != nil {
		return err
	}
	return release()
}

// ReadRowsFrom visits in order the rows whose first column is at least first.
func ReadRowsFrom[T any](r PageReader, name string, first int64, visit func(T) error) error {
	var rows []T
	return PagesFrom(r, name, PageKey(max(first, 0), 0), func(_, page []byte) (err error) {
		if rows, err = DecodePage(rows, page); err != nil {
			return fmt.Errorf("reading table %s: %w", name, err)
		}
		for i := range rows {
			if table.Key(&rows[i]) < first {
				continue
			}
			if err := visit(rows[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// SplitPageKey undoes PageKey.
func SplitPageKey(key []byte) (first int64, number uint32) {
	var whole [12]byte
	copy(whole[:], key)
	return int64(binary.BigEndian.Uint64(whole[:])), binary.BigEndian.Uint32(whole[8:])
}
