package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/result"
)

func TestJobSurvivesReopening(t *testing.T) {
	const count, size = 3*maxMapped/(100<<10) - 50, 100 << 10
	dir := filepath.Join(t.TempDir(), "new", "store")
	s := open(t, dir)
	summary := summaryOf("abc", 1)
	must(t, s.Commit(t.Context(), summary, func(w result.PageWriter) error {
		summary.Waits = []result.Hotspot{{Ranks: make([]int, summaryPage)}}
		return pages(count, size)(w)
	}))
	must(t, s.Close())

	s = open(t, dir)
	checkPages(t, s, "abc", count, size)
	if got, err := s.Summary("abc"); err != nil || !reflect.DeepEqual(got, summary) {
		t.Errorf("the summary changed: %v", err)
	}
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is not private: %v, %v", info.Mode(), err)
	}
}

func TestTablesAreSeparateAndOrdered(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Commit(t.Context(), summaryOf("j", 0), func(w result.PageWriter) error {
		return errors.Join(w.PutPage("a", []byte("b"), []byte("2")), w.PutPage("ab", nil, []byte("3")),
			w.PutPage("a", []byte("\xff"), nil), w.PutPage("a", nil, []byte("1")))
	}))
	for table, want := range map[string]string{"a": "=1 b=2 \xff= ", "ab": "=3 ", "unknown": ""} {
		got := ""
		must(t, s.Tables("j").Pages(table, func(key, page []byte) error {
			got += fmt.Sprintf("%s=%s ", key, page)
			_, err := s.Summary("j") // reads may nest
			return err
		}))
		if got != want {
			t.Errorf("table %s is %q, want %q", table, got, want)
		}
	}
	enough := errors.New("enough")
	if err := s.Tables("j").Pages("a", func(_, _ []byte) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("the visitor's error came back as %v", err)
	}
}

func TestFailedCommitLeavesNothing(t *testing.T) {
	type attempt struct {
		w       result.PageWriter
		summary *result.Summary
		cancel  func()
	}
	for want, spoil := range map[string]func(attempt) error{
		"no luck":      func(attempt) error { return errors.New("no luck") },
		"canceled":     func(a attempt) error { a.cancel(); return nil },
		"NaN":          func(a attempt) error { a.summary.Runtime = math.NaN(); return nil },
		"name a table": func(a attempt) error { _ = a.w.PutPage("", nil, nil); return nil },
		"the limit is": func(a attempt) error { return a.w.PutPage("t", nil, make([]byte, maxPage+1)) },
	} {
		s := open(t, t.TempDir())
		ctx, cancel := context.WithCancel(t.Context())
		summary := summaryOf("j", 0)
		wantError(t, s.Commit(ctx, summary, func(w result.PageWriter) error {
			must(t, pages(40, 64<<10)(w))
			return spoil(attempt{w, summary, cancel})
		}), want)
		cancel()
		if _, err := s.Summary("j"); !errors.Is(err, ErrNotFound) || len(files(t, filepath.Join(s.dir, jobsDir))) > 0 {
			t.Errorf("%s: something is left: %v", want, err)
		}
		must(t, s.Commit(t.Context(), summaryOf("j", 0), pages(2, 8)))
		checkPages(t, s, "j", 2, 8)
	}
}

func TestOnlyTheFirstCommitOfAJobCounts(t *testing.T) {
	s := open(t, t.TempDir())
	var fills atomic.Int32
	var group sync.WaitGroup
	summaries := []*result.Summary{summaryOf("j", 1), summaryOf("j", 2), summaryOf("j", 3)}
	for _, summary := range summaries {
		group.Go(func() {
			if err := s.Commit(t.Context(), summary, func(w result.PageWriter) error { fills.Add(1); return pages(20, 64<<10)(w) }); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	checkPages(t, s, "j", 20, 64<<10)
	if fills.Load() != 1 || !reflect.DeepEqual(summaries[0], summaries[1]) || !reflect.DeepEqual(summaries[0], summaries[2]) {
		t.Errorf("%d fills, and the summaries %v", fills.Load(), summaries)
	}
}

func TestJobsAndFind(t *testing.T) {
	s := open(t, t.TempDir())
	_, err := s.Find("last")
	wantError(t, err, "no jobs yet")
	for id, second := range map[string]int{"ab": 2, "abc": 3, "abd": 1, "xyz": 0} {
		summary := summaryOf(id, second)
		summary.Waits = []result.Hotspot{{Ranks: []int{1}}}
		summary.Findings = []result.Finding{{Title: "first", Ranks: []int{1}}, {}}
		must(t, s.Commit(t.Context(), summary, pages(0, 0)))
		if summary.Findings[0].Ranks == nil {
			t.Fatal("Commit changed the summary")
		}
	}
	jobs, err := s.Jobs()
	must(t, err)
	var order []string
	for _, j := range jobs {
		order = append(order, j.Job)
		if j.Ranks != 8 || j.Waits != nil || !reflect.DeepEqual(j.Findings, []result.Finding{{Title: "first"}}) {
			t.Errorf("listed as %+v", j)
		}
	}
	if !slices.Equal(order, []string{"abc", "ab", "abd", "xyz"}) {
		t.Errorf("the order is %v", order)
	}
	for ref, want := range map[string]string{"last": "abc", "ab": "ab", "x": "xyz", "abd": "abd"} {
		if got, err := s.Find(ref); got != want {
			t.Errorf("Find(%q) = %q, %v", ref, got, err)
		}
	}
	for ref, want := range map[string]string{"": "empty", "a": "ab, abc, abd", "q": "no such job", "../x": "no such job"} {
		_, err := s.Find(ref)
		wantError(t, err, want)
	}
}

func TestRemoveFreesTheSpace(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Commit(t.Context(), summaryOf("kept", 0), pages(3, 800)))
	before := files(t, filepath.Join(s.dir, jobsDir))
	must(t, s.Commit(t.Context(), summaryOf("gone", 1), pages(30, 64<<10)))
	must(t, s.Remove("gone"))
	for _, id := range []string{"gone", "", "..", "."} {
		if err := s.Remove(id); !errors.Is(err, ErrNotFound) {
			t.Errorf("Remove(%q) = %v", id, err)
		}
		wantError(t, s.Tables(id).Pages("t", nil), "no such job")
	}
	wantError(t, s.Commit(t.Context(), summaryOf("..", 0), pages(1, 8)), "not a job id")
	if after := files(t, filepath.Join(s.dir, jobsDir)); !maps.Equal(before, after) {
		t.Errorf("the files are %v, want %v", after, before)
	}
	checkPages(t, s, "kept", 3, 800)
}

func TestOtherPeoplesFilesAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"000001.sst", "000001.vlog", "00001.mem", "MANIFEST", "LOCK", "jobs/1/out"} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644))
	}
	before := files(t, dir)
	s := open(t, dir)
	must(t, s.Commit(t.Context(), summaryOf("1", 0), pages(1, 8)))
	must(t, errors.Join(s.Remove("1"), s.Close()))
	after := files(t, dir)
	maps.DeleteFunc(after, func(path string, _ int64) bool { return strings.HasPrefix(path, filepath.Join(dir, "longpole.")) })
	if !maps.Equal(before, after) {
		t.Errorf("the files are %v, want %v", after, before)
	}
}

func TestRefusedStoreIsNotChanged(t *testing.T) {
	for want, spoil := range map[string]func(dir string) error{
		"use a newer longpole": func(dir string) error {
			return os.WriteFile(filepath.Join(dir, formatFile), []byte("longpole store format 3\n"), 0o600)
		},
		"not longpole's": func(dir string) error { return os.WriteFile(filepath.Join(dir, formatFile), []byte("notes"), 0o600) },
	} {
		s := open(t, t.TempDir())
		must(t, s.Commit(t.Context(), summaryOf("j", 0), pages(1, 8)))
		must(t, errors.Join(s.Close(), spoil(s.dir)))
		before := files(t, s.dir)
		_, err := Open(t.Context(), s.dir, zap.NewNop())
		wantError(t, err, want, s.dir)
		if after := files(t, s.dir); !maps.Equal(before, after) {
			t.Errorf("%s: the files are %v, want %v", want, after, before)
		}
	}
}

func TestDamagedJobIsReportedAndCanBeRemoved(t *testing.T) {
	damages := map[string]func([]byte) []byte{
		"flipped": func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
		"cut":     func(data []byte) []byte { return data[:len(data)/2] },
		"clipped": func(data []byte) []byte { return data[:len(data)-min(len(data)/4, 1000)] },
		"emptied": func([]byte) []byte { return nil },
	}
	s := open(t, t.TempDir())
	for _, file := range []string{"000001.vlog", "000001.sst", "MANIFEST"} {
		for name, damage := range damages {
			t.Run(file+" "+name, func(t *testing.T) {
				must(t, s.Commit(t.Context(), summaryOf(name, 0), pages(200, 800)))
				defer func() { must(t, s.Remove(name)) }()
				path := filepath.Join(s.jobPath(name), file)
				data, err := os.ReadFile(path)
				must(t, err)
				must(t, os.WriteFile(path, damage(data), 0o600))
				_, err = s.Summary(name)
				wantError(t, errors.Join(err, s.Tables(name).Pages("t", func(_, _ []byte) error { return nil })), "damaged", s.jobPath(name))
			})
		}
	}
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	// A pipe cannot be mapped, and a closed file cannot be locked.
	r, w, err := os.Pipe()
	must(t, err)
	wantError(t, checkMapping(r), "refuses shared memory mappings", "--store", "local disk")
	must(t, errors.Join(r.Close(), w.Close()))
	s := &Store{dir: "/home/u", lock: r}
	wantError(t, s.waitForLock(t.Context()), "refuses file locks", "--store", "local disk")
	wantError(t, s.explain(syscall.EDQUOT), "/home/u is full", "--store")
}
