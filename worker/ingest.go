package worker

import (
	"context"

	"longpole/internal/cluster/bus"
	"longpole/internal/format/split"
	"longpole/internal/source"
	"longpole/internal/stage"
)

func init() { handlers[stage.Ingest.Name], handlers[stage.Split.Name] = ingest, ingest }

func ingest(ctx context.Context, w *worker, t bus.Task) ([]byte, error) {
	var orders stage.Orders
	var packed source.Location
	if err := stage.Load(w.Bench.Scratch, t.Job, t.Orders, &orders); err != nil {
		return nil, err
	}
	if err := stage.Load(w.Bench.Scratch, t.Job, orders.Parameters, &packed); err != nil {
		return nil, err
	}
	unpacked, err := w.Unpack(ctx, packed, t.Index, split.Room{TempDir: w.Bench.TempDir, Memory: w.Bench.Memory, Workers: w.Slots})
	if err != nil {
		return nil, err
	}
	var size int64
	if packed.Name == "" {
		size = unpacked.Archive.Offset + unpacked.Archive.Length
	}
	for _, part := range unpacked.Parts {
		size += part.Index.Offset + part.Index.Length
	}
	return stage.Encode(&stage.Answer[source.Location]{Output: stage.Output{Size: size}, Summary: unpacked})
}
