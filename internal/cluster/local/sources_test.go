package local_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/source/s3/s3test"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

// simulate writes a trace, and returns its directory.
func simulate(t *testing.T, ranks int) string {
	program, err := sim.Build("halo", sim.Size{Ranks: ranks, Events: 200_000, Seed: 1})
	check(t, err)
	truth, err := sim.Run(program, filepath.Join(t.TempDir(), "run"))
	check(t, err)
	return filepath.Dir(truth.Trace)
}

func pack(t *testing.T, dir string) string {
	check(t, exec.Command("tar", "czf", dir+".tgz", "-C", dir, ".").Run())
	return dir + ".tgz"
}

func run(t *testing.T, scratch string, request job.Request) (*result.Summary, error) {
	request.Shards = 3
	return local.Run(t.Context(), local.Options{Store: t.TempDir(), Scratch: scratch, Workers: 2}, request)
}

// answer is all of a summary that does not say where and when the job ran.
func answer(t *testing.T, summary *result.Summary) map[string]any {
	encoded, err := json.Marshal(summary)
	check(t, err)
	var fields map[string]any
	check(t, json.Unmarshal(encoded, &fields))
	for _, name := range []string{"job", "created", "request", "trace", "stages"} {
		delete(fields, name)
	}
	return fields
}

func TestSourcesAndScratch(t *testing.T) {
	const ranks = 16
	service, dir := s3test.Start(t), simulate(t, ranks)
	archive := pack(t, dir)
	inBucket, archiveInBucket := service.Copy(t, dir, "team/a run+1"), service.Copy(t, archive, "team/run.tgz")

	t.Run("give one answer", func(t *testing.T) {
		want, err := run(t, t.TempDir(), job.Request{Trace: dir})
		check(t, err)
		for _, c := range []struct{ trace, scratch, name string }{
			{archive, t.TempDir(), archive},
			{inBucket + "/", "jetstream", inBucket + "/traces.otf2"},
			{archive, "jetstream", archive},
			{archiveInBucket, "s3://runs/scratch", archiveInBucket},
		} {
			got, err := run(t, c.scratch, job.Request{Trace: c.trace})
			check(t, err)
			if !reflect.DeepEqual(answer(t, got), answer(t, want)) || got.Trace != c.name {
				t.Errorf("%s with scratch in %s gives\n%+v\nwant\n%+v", c.trace, c.scratch, got, want)
			}
		}
		if left := service.Keys(t, "scratch"); len(left) > 0 {
			t.Errorf("left in scratch: %v", left)
		}
	})
	t.Run("a job lists the sizes once", func(t *testing.T) {
		service.Requests()
		_, err := run(t, t.TempDir(), job.Request{Trace: inBucket})
		check(t, err)
		others := slices.DeleteFunc(service.Requests(), func(r s3test.Request) bool { return r.Method == http.MethodGet })
		const sampled = 17 // files of any run, for its fingerprint
		if len(others) >= sampled+ranks/2 {
			t.Errorf("besides reading, a job of %d ranks asked for %v", ranks, others)
		}
	})
	t.Run("a worker reads only its ranks", func(t *testing.T) { testOwnFiles(t, service, inBucket) })
	t.Run("a one-file trace is split, with the names beside it", func(t *testing.T) {
		onDisk := testenv.Shared(t, "traces", "public", "paraver", "epoch")
		want, err := run(t, t.TempDir(), job.Request{Trace: onDisk + "/epoch_2proc.prv.gz"})
		check(t, err)
		service.Copy(t, onDisk+"/epoch_2proc.pcf", "paraver/run.pcf")
		got, err := run(t, "s3://runs/split", job.Request{Trace: service.Copy(t, onDisk+"/epoch_2proc.prv.gz", "paraver/run.prv.gz")})
		check(t, err)
		if !reflect.DeepEqual(got.Totals, want.Totals) || !reflect.DeepEqual(got.CriticalPath, want.CriticalPath) {
			t.Errorf("got %v, want %v", got.CriticalPath, want.CriticalPath)
		}
	})
	t.Run("mistakes are explained", func(t *testing.T) {
		for ref, want := range map[string]string{
			"s3://runs/team/typo":  "s3://runs/team/typo: file does not exist",
			"s3://runs/team":       "a level down: give " + inBucket + "/traces.otf2",
			inBucket + "/traces":   "give its anchor file, " + inBucket + "/traces.otf2",
			"s3://absent/team/run": "s3://absent/team/run",
		} {
			_, err := run(t, t.TempDir(), job.Request{Trace: ref})
			wantError(t, err, want)
		}
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		_, err := run(t, t.TempDir(), job.Request{Trace: inBucket})
		wantError(t, err, "S3 refuses access")
	})
	t.Run("damage is reported as on disk", func(t *testing.T) {
		check(t, errors.Join(os.Remove(dir+"/traces/3.evt"), os.Truncate(dir+"/traces/4.evt", 0), os.Truncate(dir+"/traces/5.evt", 64<<10)))
		damaged := service.Copy(t, dir, "team/damaged")
		want, err := run(t, t.TempDir(), job.Request{Trace: dir})
		check(t, err)
		got, err := run(t, t.TempDir(), job.Request{Trace: damaged})
		check(t, err)
		if said := strings.ReplaceAll(fmt.Sprint(got.Warnings), damaged, dir); said != fmt.Sprint(want.Warnings) || !strings.Contains(said, "3.evt is missing") {
			t.Errorf("got %v, want %v", got.Warnings, want.Warnings)
		}
	})
}

// testOwnFiles opens a trace as a worker of a service does, and reads a shard of two ranks.
func testOwnFiles(t *testing.T, service *s3test.Server, ref string) {
	opener, err := source.New(source.Config{Roots: []string{"s3://runs/team"}})
	check(t, err)
	service.Requests()
	tr, err := opener.Open(t.Context(), source.Location{Job: "job", Ref: ref + "/traces.otf2", Fingerprint: "from the plan"})
	check(t, err)
	reader, batch := tr.NewReader(), make([]trace.Event, 1024)
	for _, rank := range []trace.Rank{5, 9} {
		check(t, reader.Open(rank, 0))
		for n := -1; n != 0; {
			n, err = reader.Read(batch)
			check(t, err)
		}
	}
	var read []string
	for _, r := range service.Requests() {
		if r.Method == http.MethodGet {
			read = append(read, filepath.Base(r.Key))
		}
	}
	slices.Sort(read)
	// The start of rank 0 fixes the origin of time.
	if want := []string{"0.def", "0.evt", "5.def", "5.evt", "9.def", "9.evt", "traces.def", "traces.otf2"}; !slices.Equal(slices.Compact(read), want) {
		t.Errorf("it read %v, want %v", slices.Compact(read), want)
	}
}

func TestWhatIfNeedsTheArchive(t *testing.T) {
	dir := simulate(t, 4)
	request := job.Request{Trace: dir, WhatIf: &job.WhatIf{Of: "earlier", IdealNetwork: true}}
	want, err := run(t, t.TempDir(), request)
	check(t, err)
	request.Trace = pack(t, dir)
	got, err := run(t, t.TempDir(), request)
	check(t, err)
	if !reflect.DeepEqual(got.Prediction, want.Prediction) || want.Prediction == nil {
		t.Errorf("the archive predicts %+v, and the directory %+v", got.Prediction, want.Prediction)
	}
	check(t, os.Remove(request.Trace))
	_, err = run(t, t.TempDir(), request)
	wantError(t, err, request.Trace+": file does not exist")
	request.Trace = "upload:key/100/run.tgz"
	_, err = run(t, t.TempDir(), request)
	wantError(t, err, "run.tgz was uploaded, and it is no longer kept")
}
