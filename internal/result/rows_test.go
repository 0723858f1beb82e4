package result

import (
	"slices"
	"testing"

	"longpole/internal/metric"
	"longpole/internal/table"
)

func wantRow[Old any, T comparable](t *testing.T, stored Old, want T) {
	t.Helper()
	page := table.Encode(nil, []Old{stored, stored})
	if got, err := DecodePage(make([]T, 5), page); err != nil || !slices.Equal(got, []T{want, want}) {
		t.Errorf("%v reads as %+v, %v; want %+v", stored, got, err, want)
	}
	if _, err := DecodePage[T](nil, page[:len(page)-9]); err == nil {
		t.Errorf("a page of %v that was cut short was read", stored)
	}
}

func TestRowsOfEveryVersionKeepTheirColumns(t *testing.T) {
	wait := Wait{Rank: 1, Start: 2, Length: 3, Cause: 4, Metric: metric.LateSender, Path: 6}
	wantRow(t, [...]int64{1, 2, 3, 4, 8, 6, 7}, wait)
	wait.Thread, wait.CauseThread = 7, 9
	wantRow(t, [...]int64{1, 2, 3, 4, 8, 6, 7, 9}, wait)
	wantRow(t, [...]int64{1, 2, 3}, Segment{Rank: 1, From: 2, To: 3})
	wantRow(t, [...]int64{1, 2, 3, 4}, Segment{Rank: 1, From: 2, To: 3, Thread: 4})
	wantRow(t, [...]int64{1, 2, 3, 4}, Edge{From: 1, To: 2, Messages: 3, Bytes: 4})
	wantRow(t, [...]int64{1, 2, 3, 4, 1}, Stint{Rank: 1, From: 2, Entered: 3, Left: 4, InScope: 1})
	wantRow(t, [...]int64{1, 2, 3, 4, 1, 6}, Stint{Rank: 1, From: 2, Entered: 3, Left: 4, InScope: 1, Thread: 6})
	zone := Zone{Shard: 1, Page: 2, FirstRank: 3, LastRank: 4, From: 5, To: 6, Longest: 7}
	wantRow(t, [...]int64{1, 2, 3, 4, 5, 6, 7}, zone)
	zone.FirstThread, zone.LastThread = 8, 9
	wantRow(t, [...]int64{1, 2, 3, 4, 5, 6, 7, 8, 9}, zone)
}

func TestRowsOfAnUnknownVersionAreRefused(t *testing.T) {
	if rows, err := DecodePage[Wait](nil, table.Encode(nil, make([][9]int64, 1))); err == nil {
		t.Errorf("read %v", rows)
	}
}
