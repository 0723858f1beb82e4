package export

import (
	"bufio"
	"context"
	"math"
	"slices"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/encoding/protowire"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// The fields of pprof's profile.proto. Its own package would hold every sample in memory before writing one.
const (
	profileSampleType, profileSample, profileMapping, profileLocation, profileFunction = 1, 2, 3, 4, 5
	profileString, profileDuration, profileDefaultType                                 = 6, 10, 14

	valueTypeType, valueTypeUnit                                                  = 1, 2
	sampleLocations, sampleValues, sampleLabel                                    = 1, 2, 3
	labelKey, labelString, labelNumber, labelUnit                                 = 1, 2, 3, 4
	mappingID, mappingFile, mappingHasFunctions, mappingHasFiles, mappingHasLines = 1, 5, 7, 8, 9
	locationID, locationMapping, locationLine                                     = 1, 2, 4
	lineFunction, lineNumber                                                      = 1, 2
	functionID, functionName, functionFile, functionLine                          = 1, 2, 4, 5
)

const nanosecondsPerSecond = 1e9

// message is an encoded protocol buffer.
type message []byte

func (m message) number(field protowire.Number, value int64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// pprofWriter writes a profile's fields as they come, which protocol buffers allow in any order.
type pprofWriter struct {
	*profile
	out     *bufio.Writer
	strings map[string]int64
	// locations has the location of each call path's region.
	locations []int64
	field     message
}

func writePprof(_ context.Context, out *bufio.Writer, job Job, o Options) error {
	p, err := newProfile(job, o)
	if err != nil {
		return err
	}
	if len(o.Metrics) == 0 {
		p.metrics = slices.DeleteFunc(p.metrics, func(id metric.ID) bool { return id != metric.Time && job.Summary.Totals[id.Name()] == 0 })
	}
	packed := gzip.NewWriter(out)
	w := &pprofWriter{profile: p, out: bufio.NewWriterSize(packed, 1<<16), strings: map[string]int64{}}
	w.header()
	w.regions()
	for column := range p.metrics {
		if err := w.samples(column); err != nil {
			return err
		}
	}
	if err := w.out.Flush(); err != nil {
		return err
	}
	return packed.Close()
}

func (w *pprofWriter) put(field protowire.Number, content []byte) {
	w.field = w.field[:0].bytes(field, content)
	w.out.Write(w.field)
}

func (w *pprofWriter) string(s string) int64 {
	index, known := w.strings[s]
	if !known {
		index = int64(len(w.strings))
		w.strings[s] = index
		w.put(profileString, []byte(s))
	}
	return index
}

func (w *pprofWriter) header() {
	w.string("")
	for _, id := range w.metrics {
		unit := unitNames[id.Info().Unit]
		if id.Info().Unit == metric.Seconds {
			unit = "nanoseconds"
		}
		w.put(profileSampleType, message{}.number(valueTypeType, w.string(id.Name())).number(valueTypeUnit, w.string(unit)))
	}
	w.out.Write(message{}.number(profileDefaultType, w.string(w.metrics[0].Name())).
		number(profileDuration, int64(math.Round(w.Summary.Runtime*nanosecondsPerSecond))))
	// A mapping that has its symbols keeps pprof from looking for a program.
	w.put(profileMapping, message{}.number(mappingID, 1).number(mappingFile, w.string("longpole")).
		number(mappingHasFunctions, 1).number(mappingHasFiles, 1).number(mappingHasLines, 1))
}

// regions gives each region a location with the id of its function. Each site of a call has its own, which pprof sums by name.
func (w *pprofWriter) regions() {
	ids := map[trace.RegionKey]int64{}
	w.locations = make([]int64, len(w.tree))
	for path, node := range w.tree {
		key := node.Key()
		if key.Name = text.Safe(key.Name); path == 0 {
			key.Name = outside
		}
		if ids[key] == 0 {
			id, line := int64(len(ids)+1), int64(max(0, node.Line))
			ids[key] = id
			function := message{}.number(functionID, id).number(functionName, w.string(key.Name)).number(functionFile, w.string(text.Safe(node.File)))
			if !node.CallSite {
				function = function.number(functionLine, line)
			}
			w.put(profileFunction, function)
			w.put(profileLocation, message{}.number(locationID, id).number(locationMapping, 1).
				bytes(locationLine, message{}.number(lineFunction, id).number(lineNumber, line)))
		}
		w.locations[path] = ids[key]
	}
}

// samples writes one for each cell of a metric, with zero for the other metrics.
func (w *pprofWriter) samples(column int) error {
	id, scale := w.metrics[column], 1.0
	if id.Info().Unit == metric.Seconds {
		scale = nanosecondsPerSecond
	}
	rank, thread := w.string("rank"), w.string("thread")
	var stream int64
	if w.queues != nil {
		stream = w.string("stream")
	}
	zeros := make([]byte, len(w.metrics))
	var sample, part message
	// The label has a unit, as pprof drops a bare zero.
	label := func(key, value int64) {
		part = part[:0].number(labelKey, key).number(labelNumber, value).number(labelUnit, key)
		sample = sample.bytes(sampleLabel, part)
	}
	return w.cells(id, func(c result.Cell) error {
		part = protowire.AppendVarint(part[:0], uint64(w.locations[c.Path]))
		for caller := w.tree[c.Path].Parent; c.Path > 0 && caller > 0; caller = w.tree[caller].Parent {
			part = protowire.AppendVarint(part, uint64(w.locations[caller]))
		}
		sample = sample[:0].bytes(sampleLocations, part)
		part = protowire.AppendVarint(append(part[:0], zeros[:column]...), uint64(math.Round(c.Value*scale)))
		part = append(part, zeros[column+1:]...)
		sample = sample.bytes(sampleValues, part)
		label(rank, c.Rank)
		if w.queues.IsStream(trace.Rank(c.Rank), c.Thread) {
			part = part[:0].number(labelKey, stream).number(labelString, w.string(w.queues.Name(trace.Rank(c.Rank), c.Thread)))
			sample = sample.bytes(sampleLabel, part)
		}
		if w.Summary.Threads > w.Summary.Ranks {
			label(thread, c.Thread)
		}
		w.put(profileSample, sample)
		_, err := w.out.Write(nil)
		return err
	})
}
