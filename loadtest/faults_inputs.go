package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"longpole/internal/format"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

// sample is a request, with its trace as an archive and the fingerprint of an undisturbed run.
type sample struct {
	job.Request
	archive []byte
	want    string
}

// faultSamples writes traces under root, for requests that between them go through every stage.
// Most name their shards, as a small job would have only one.
func faultSamples(root string, size sim.Size) (samples []sample, err error) {
	// The tasks of a narrower run would not run together, and a shorter one has no waits to pass cost to.
	wide := sim.Size{Ranks: 1024, Events: max(size.Events, 150_000), Seed: size.Seed}
	for _, c := range []struct {
		write func(dir string) (sim.Truth, error)
		job.Request
	}{
		{contained{pattern{"halo", wide}, wide.Ranks}.write, job.Request{Shards: 3}},
		{pattern{"master-worker", size}.write, job.Request{Shards: 3}},
		{pattern{"wavefront", size}.write, job.Request{Shards: 6, Window: &job.Window{From: 1e-4}}},
		{pattern{"alltoall", size}.write, job.Request{Metrics: "per step\nwaited = waiting\n"}},
		{training{sim.Size{Ranks: 3, Events: 1, Seed: size.Seed}}.write, job.Request{Shards: 3}},
		{writeSkewed, job.Request{Shards: 3, CorrectClocks: true}},
	} {
		dir, err := os.MkdirTemp(root, "trace")
		if err != nil {
			return nil, err
		}
		truth, err := c.write(dir)
		if err != nil {
			return nil, err
		}
		if c.Trace = truth.Trace; filepath.Ext(c.Trace) == ".otf2" {
			c.Trace = filepath.Dir(c.Trace)
		}
		var archive bytes.Buffer
		packer := tar.NewWriter(&archive)
		if err := errors.Join(packer.AddFS(os.DirFS(c.Trace)), packer.Close()); err != nil {
			return nil, err
		}
		samples = append(samples, sample{Request: c.Request, archive: archive.Bytes()})
	}
	return samples, nil
}

// writeSkewed writes a run with one-sided calls and messages in the wrong order, on two nodes whose clocks disagree.
func writeSkewed(dir string) (sim.Truth, error) {
	const ranks, window = 6, sim.Comm(1)
	solve, unpack := sim.Function("solve", "skewed.c", 10), sim.Function("unpack", "skewed.c", 20)
	p := sim.Program{Ranks: ranks, RanksPerNode: ranks / 2, Main: func(r *sim.Rank) {
		before, after := (r.ID()+ranks-1)%ranks, (r.ID()+1)%ranks
		for step := range 8 {
			r.Post(window, before)
			r.Start(window, after)
			r.Put(window, after, 64)
			r.Complete(window, after)
			r.AwaitComplete(window, before)
			if r.ID() > 0 {
				r.Work(solve, r.Jitter(10*sim.Millisecond>>r.ID(), 0.1, step))
				r.Send(sim.Message{Bytes: 8})
			}
			for peer := 1; r.ID() == 0 && peer < ranks; peer++ {
				r.Recv(sim.Message{Peer: peer})
				r.Work(unpack, sim.Millisecond)
			}
			r.Barrier(sim.World)
		}
	}}
	p.AddComm("window", []int{0, 1, 2, 3, 4, 5})
	truth, err := sim.Run(p, filepath.Join(dir, "true"))
	if err != nil {
		return truth, err
	}
	tr, err := format.Open(truth.Trace)
	if err != nil {
		return truth, err
	}
	whole, err := otf2write.Load(tr)
	if err != nil {
		return truth, err
	}
	for _, threads := range whole.Events[ranks/2:] {
		for i := range threads[0] {
			threads[0][i].Time += sim.Millisecond
		}
	}
	truth.Trace, err = whole.Write(filepath.Join(dir, "skewed"))
	return truth, err
}
