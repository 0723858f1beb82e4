package kineto

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"longpole/internal/trace"
)

// header has the members beside traceEvents that are of any use. They may come before it or after.
type header struct {
	// statedRank is nil if the file does not say.
	statedRank *trace.Rank
	ranks      int64
	configured []configuredGroup
	host       string
	// base is added to the records' times.
	base    int64
	hasBase bool
	// These say which other members there are. fromKineto is for one that only its files have.
	hasEvents, fromKineto, hasSchema, hasNodes bool
}

// configuredGroup is one of pg_config, which lists the process groups that the rank is in.
type configuredGroup struct {
	Name     string       `json:"pg_name"`
	Backends string       `json:"backend_config"`
	Size     int64        `json:"pg_size"`
	Members  []trace.Rank `json:"ranks"`
}

func (g *configuredGroup) usesGloo() bool { return strings.Contains(g.Backends, "gloo") }

func (h *header) notice(key string) {
	switch key {
	case "schemaVersion", "distributedInfo", "deviceProperties":
		h.fromKineto = true
	case "schema":
		h.hasSchema = true
	case "nodes":
		h.hasNodes = true
	}
}

func (h *header) isExecutionTrace() bool { return h.hasSchema && h.hasNodes && !h.hasEvents }

func (h *header) set(key string, v value) {
	switch key {
	case "baseTimeNanoseconds":
		h.base, h.hasBase = v.scaled(0)
	case "host_name":
		h.host = v.text()
	case "distributedInfo":
		var info struct {
			Rank   json.RawMessage   `json:"rank"`
			Ranks  json.RawMessage   `json:"world_size"`
			Groups []configuredGroup `json:"pg_config"`
		}
		if json.Unmarshal(v, &info) == nil {
			h.configured = info.Groups
		}
		if rank := trace.Rank(value(info.Rank).number()); rank >= 0 {
			h.statedRank = &rank
		}
		h.ranks = value(info.Ranks).number()
	}
}

// Recognises reports whether a file starts as JSON with records does. Confirms tells the rest.
func Recognises(head []byte) bool {
	head = bytes.TrimLeft(bytes.TrimPrefix(head, []byte("[")), " \t\r\n")
	return bytes.HasPrefix(head, []byte("{"))
}

// Confirms reports whether some JSON is the profiler's. If it is easily mistaken for that, instead says what it is and what to do.
func Confirms(content io.Reader) (is bool, instead string) {
	switch h, is := peek(content); {
	case h.isExecutionTrace():
		return false, "an execution trace (Chakra), which has no timeline: give the files that torch.profiler's export_chrome_trace writes"
	case h.hasEvents && !is && h.isObject:
		return false, "JSON for a trace viewer that PyTorch's profiler did not write: give the files that torch.profiler's export_chrome_trace writes"
	default:
		return is, ""
	}
}

type glimpse struct {
	header
	// isObject is false for a bare list of records, and merged is set if the records name their ranks.
	isObject, merged bool
}

// peek reads what comes before the records, and as many of those as it takes to tell that they are the profiler's.
func peek(content io.Reader) (g glimpse, is bool) {
	s := &scanner{from: io.LimitReader(content, maxValue)}
	g.isObject = s.next() != '['
	s.scan(func(r *record) bool {
		is = r.hasDuration() && categoryOf(r.category) != ignored
		g.merged = is && r.rank.number() >= 0
		return !is
	})
	g.header = s.header
	return g, is || s.fromKineto && (s.hasEvents || s.truncated)
}
