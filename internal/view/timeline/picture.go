package timeline

import (
	"fmt"
	"sync"

	"longpole/internal/result"
)

// picture is the stored overview, once it has been loaded.
type picture struct {
	mutex sync.Mutex
	// pixels holds one row after another.
	pixels  []pixel
	waiting []result.BinWaiting
}

// pixel is a result.Pixel in less memory.
type pixel struct {
	rank, path      int32
	waiting, metric uint8
}

func (j *Job) overview() ([]pixel, error) {
	j.picture.mutex.Lock()
	defer j.picture.mutex.Unlock()
	if j.picture.pixels != nil {
		return j.picture.pixels, nil
	}
	bins, group := j.Layout.Bins, j.Layout.Group
	rows := (j.Summary.Ranks-1)/group + 1
	pixels := make([]pixel, 0, min(rows, result.MaxRows)*bins)
	var row []result.Pixel
	err := j.pages.Pages(result.PictureTable, func(_, page []byte) (err error) {
		if row, err = result.DecodePage(row, page); err != nil {
			return fmt.Errorf("reading table %s: %w", result.PictureTable, err)
		}
		number := len(pixels) / bins
		for _, p := range row {
			if !j.hasRank(p.Rank) || int(p.Rank)/group != number || uint64(p.Path) >= uint64(len(j.Tree)) {
				return j.damaged("overview")
			}
			pixels = append(pixels, pixel{int32(p.Rank), int32(p.Path), uint8(p.Waiting), uint8(p.Metric)})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(pixels) != rows*bins {
		return nil, j.damaged("overview")
	}
	j.drawStuck(pixels)
	j.picture.pixels = pixels
	return pixels, nil
}

// Waiting gives the waiting of all ranks in each bin of the layout. The caller must not change it.
func (j *Job) Waiting() ([]result.BinWaiting, error) {
	j.picture.mutex.Lock()
	defer j.picture.mutex.Unlock()
	if j.picture.waiting != nil {
		return j.picture.waiting, nil
	}
	rows, err := readAll[result.BinWaiting](j.pages, result.WaitingTable)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if uint64(row.Bin) >= uint64(j.Layout.Bins) || !row.Metric.IsWait() {
			return nil, j.damaged("overview")
		}
	}
	j.picture.waiting = rows
	return rows, nil
}
