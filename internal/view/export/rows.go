package export

import (
	"bufio"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// row is a line of the formats csv and parquet.
type row struct {
	Metric string `parquet:"metric,dict"`
	// PathID tells apart call paths that read the same, as a name may hold the separator.
	PathID   int64   `parquet:"callpath_id"`
	CallPath string  `parquet:"callpath,dict"`
	Region   string  `parquet:"region,dict"`
	Source   string  `parquet:"source,dict"`
	Rank     int64   `parquet:"rank"`
	Value    float64 `parquet:"value"`
	Unit     string  `parquet:"unit,dict"`
}

var unitNames = map[metric.Unit]string{metric.Seconds: "seconds", metric.Occurrences: "count", metric.Bytes: "bytes"}

// maxDepth is the most regions that a call path spells out, lest a file grow with the square of a recursion's depth.
const maxDepth = 128

func joinPath(names []string) string {
	if extra := len(names) - maxDepth; extra > 0 {
		names = slices.Concat(names[:maxDepth/2], []string{"(" + strconv.Itoa(extra) + " more)"}, names[maxDepth/2+extra:])
	}
	return strings.Join(names, text.PathSeparator)
}

// maxSpelled bounds the bytes of call paths that are kept spelled out.
const maxSpelled = 16 << 20

// rows visits each metric at each rank and call path, summed over threads. Users' text goes through clean.
func (p *profile) rows(clean func(string) string, visit func(*row, metric.Unit) error) error {
	places, spelled := map[int64]row{}, 0
	placeOf := func(path int64) row {
		r, known := places[path]
		if !known {
			if spelled > maxSpelled {
				places, spelled = map[int64]row{}, 0
			}
			place := p.tree.Place(int(path))
			r = row{PathID: path, CallPath: clean(outside), Region: clean(outside), Source: clean(place.Source)}
			if path > 0 {
				r.CallPath, r.Region = clean(joinPath(place.CallPath)), clean(p.tree[path].Name)
			}
			places[path], spelled = r, spelled+len(r.CallPath)
		}
		return r
	}
	sums := newPathSums(len(p.tree))
	var r row
	for _, id := range p.metrics {
		var rank int64
		name, unit, unitName := id.Name(), id.Info().Unit, unitNames[id.Info().Unit]
		emit := func(path int64, sum float64) error {
			r = placeOf(path)
			r.Metric, r.Rank, r.Value, r.Unit = name, rank, sum, unitName
			return visit(&r, unit)
		}
		err := p.cells(id, func(c result.Cell) (err error) {
			if c.Rank != rank {
				err = sums.drain(emit)
				rank = c.Rank
			}
			sums.add(c.Path, c.Value)
			return err
		})
		if err == nil {
			err = sums.drain(emit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeCSV(_ context.Context, w *bufio.Writer, job Job, o Options) error {
	p, err := newProfile(job, o)
	if err != nil {
		return err
	}
	w.WriteString("metric,callpath_id,callpath,region,source,rank,value,unit\n")
	var line []byte
	return p.rows(text.CSVField, func(r *row, unit metric.Unit) error {
		line = strconv.AppendInt(append(append(line[:0], r.Metric...), ','), r.PathID, 10)
		for _, field := range [...]string{r.CallPath, r.Region, r.Source} {
			line = append(append(line, ','), field...)
		}
		line = strconv.AppendInt(append(line, ','), r.Rank, 10)
		line = appendValue(append(line, ','), r.Value, unit)
		line = append(append(append(line, ','), r.Unit...), '\n')
		_, err := w.Write(line)
		return err
	})
}

// A group of rows is held in memory until it is whole, so it is bounded in rows and in bytes of text.
const (
	rowsPerBatch = 1024
	rowsPerGroup = 1 << 18
	textPerGroup = 64 << 20
)

func writeParquet(_ context.Context, w *bufio.Writer, job Job, o Options) error {
	p, err := newProfile(job, o)
	if err != nil {
		return err
	}
	file := parquet.NewGenericWriter[row](w, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(rowsPerGroup))
	batch, held := make([]row, 0, rowsPerBatch), 0
	err = p.rows(validText, func(r *row, _ metric.Unit) (err error) {
		batch, held = append(batch, *r), held+len(r.CallPath)
		if len(batch) == rowsPerBatch || held > textPerGroup {
			_, err = file.Write(batch)
			batch = batch[:0]
		}
		if err == nil && held > textPerGroup {
			held, err = 0, file.Flush()
		}
		return err
	})
	if err == nil {
		_, err = file.Write(batch)
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func validText(s string) string { return strings.ToValidUTF8(s, "\ufffd") }
