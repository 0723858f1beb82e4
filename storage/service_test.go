package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"longpole/internal/result"
)

// onlyPages hides that a reader can seek.
type onlyPages struct{ result.PageReader }

func TestPagesFrom(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Commit(t.Context(), summaryOf("j", 0), func(w result.PageWriter) error {
		put := func(table, key string) error { return w.PutPage(table, []byte(key), []byte(key)) }
		return errors.Join(put("a", "z"), put("m", "b"), put("m", "d"), put("m", "dd"), put("m", "f"), put("m/1", "a"))
	}))
	for from, want := range map[string]string{
		"": "b d dd ", "a": "b d dd ", "b": "b d dd ", "c": "b d dd ", "d": "d dd f ", "da": "d dd f ", "e": "dd f ", "\xff": "f ",
	} {
		for _, reader := range []result.PageReader{s.Tables("j"), onlyPages{s.Tables("j")}} {
			got, count := "", 0
			must(t, result.PagesFrom(reader, "m", []byte(from), func(_, page []byte) error {
				if got, count = got+string(page)+" ", count+1; count == 3 {
					return result.ErrStop
				}
				return nil
			}))
			if got != want {
				t.Errorf("%T from %q gives %q, want %q", reader, from, got, want)
			}
		}
	}
	if names, err := s.Tables("j").(result.Lister).TableNames(); !slices.Equal(names, []string{"a", "m", "m/1"}) {
		t.Errorf("the tables are %q, %v", names, err)
	}
}

func TestRowsOfARankThatSpansPages(t *testing.T) {
	const perRank = 3000
	s := open(t, t.TempDir())
	must(t, s.Commit(t.Context(), summaryOf("j", 0), func(w result.PageWriter) error {
		rows := result.NewRowWriter[result.Cell](w, "t")
		for i := range int64(5 * perRank) {
			rows.Add(result.Cell{Rank: i / perRank, Path: i})
		}
		return rows.Close()
	}))
	for rank := range int64(6) {
		next := rank * perRank
		must(t, result.ReadRowsFrom(s.Tables("j"), "t", rank, func(c result.Cell) error {
			if next++; c.Path != next-1 {
				return fmt.Errorf("from rank %d came row %d, want %d", rank, c.Path, next-1)
			}
			return nil
		}))
		if next != 5*perRank {
			t.Errorf("from rank %d the rows end at %d", rank, next)
		}
	}
}

func TestEveryLongListOfRanksSurvives(t *testing.T) {
	build := func() *result.Summary {
		lists := 0
		ranks := func() []int {
			lists++
			list := make([]int, longList+lists)
			for i := range list {
				list[i] = (i * 7919 * lists) % 65536
			}
			return list
		}
		spots := func() []result.Hotspot { return []result.Hotspot{{Ranks: ranks()}, {Ranks: []int{}}, {Ranks: ranks()}} }
		summary := summaryOf("j", 0)
		summary.Waits, summary.Causes, summary.CriticalPath = spots(), spots(), spots()
		summary.Prediction = &result.Prediction{PredictedPath: spots()}
		summary.NearCritical = []result.GainCurve{{}, {TakesOver: &spots()[0]}}
		summary.Findings = []result.Finding{{Ranks: ranks()}}
		summary.Structure = result.Structure{Masters: ranks(), Stages: ranks()}
		return summary
	}
	s, summary := open(t, t.TempDir()), build()
	must(t, s.Commit(t.Context(), summary, pages(0, 0)))
	if got, err := s.Summary("j"); !reflect.DeepEqual(got, build()) || !reflect.DeepEqual(summary, build()) {
		t.Errorf("the summary changed: %v", err)
	}
}

func TestNoDamageMakesOpenDeleteAJob(t *testing.T) {
	s := open(t, t.TempDir())
	ids := []string{"000001.sst", "000001.vlog", "KEYREGISTRY", "MANIFEST", headlineFile}
	for i, file := range ids {
		ids[i] = fmt.Sprint(i)
		must(t, s.Commit(t.Context(), summaryOf(ids[i], i), pages(20, 800)))
		if file == "KEYREGISTRY" { // Only jobs of the first release have one.
			must(t, os.WriteFile(filepath.Join(s.jobPath(ids[i]), file), nil, 0o600))
		}
		must(t, os.Truncate(filepath.Join(s.jobPath(ids[i]), file), 8))
		must(t, os.Truncate(filepath.Join(s.jobPath(ids[i]), headlineFile), 8))
	}
	before := files(t, s.dir)
	must(t, s.Close())
	s = open(t, s.dir)
	jobs, err := s.Jobs()
	must(t, err)
	if after := files(t, s.dir); !reflect.DeepEqual(before, after) || len(jobs) != len(ids) {
		t.Fatalf("%d jobs, and the files %v, want %v", len(jobs), after, before)
	}
	for _, j := range jobs {
		if damaged := len(j.Warnings) == 1 && j.Warnings[0].Kind == "damaged"; damaged == (j.Job == "4") || !damaged && j.Ranks != 8 {
			t.Errorf("listed as %+v", j)
		}
	}
	checkPages(t, s, "4", 20, 800)
}

func TestAnnouncedStoreIsNotWaitedFor(t *testing.T) {
	s := open(t, t.TempDir())
	if Served(s.dir) != nil {
		t.Fatal("the store is served before it is announced")
	}
	must(t, s.Announce("http://127.0.0.1:1", "secret"))
	_, err := Open(t.Context(), s.dir, zap.NewNop())
	wantError(t, err, "--server http://127.0.0.1:1")
	if served, ok := errors.AsType[*ServedError](err); !ok || served.Token != "secret" {
		t.Errorf("got %v", err)
	}
	if info, err := os.Stat(filepath.Join(s.dir, serverFile)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token is not private: %v, %v", info, err)
	}
	must(t, os.WriteFile(s.announcement.Name(), []byte(`{"url": "http://127.0.0.1:1", "token": "secret", "host": "login7"}`), 0o600))
	if served := Served(s.dir); served.Token != "" || !strings.Contains(served.Error(), "on login7") {
		t.Errorf("from another machine, the service is %+v", *served)
	}
	// A killed service leaves its file, but not its lock.
	must(t, s.announcement.Close())
	if s.announcement = nil; Served(s.dir) != nil {
		t.Error("the store is still served")
	}
}

func openFiles(t testing.TB) int {
	entries, err := os.ReadDir("/dev/fd")
	must(t, err)
	return len(entries)
}

// churn commits, reads and removes jobs from several goroutines, each of which also reads the others' jobs.
func churn(t testing.TB, s *Store, jobs int) {
	const clients = 8
	var group sync.WaitGroup
	for client := range clients {
		group.Go(func() {
			for n := client; n < jobs; n += clients {
				id := fmt.Sprint(n)
				err := s.Commit(t.Context(), summaryOf(id, n), pages(8, 8<<10))
				all, listErr := s.Jobs()
				for _, other := range all {
					count := 0
					readErr := s.Tables(other.Job).Pages("t", func(_, _ []byte) error { count++; runtime.Gosched(); return nil })
					if (readErr != nil || count != 8 || len(other.Warnings) > 0) && !errors.Is(readErr, ErrNotFound) {
						t.Errorf("job %s has %d pages: %v %v", other.Job, count, readErr, other.Warnings)
					}
				}
				if err := errors.Join(err, listErr, s.Remove(id)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
}

func checkChurnLeavesNothing(t testing.TB, jobs int) {
	s := open(t, t.TempDir())
	handles, goroutines, disk := openFiles(t), runtime.NumGoroutine(), files(t, s.dir)
	churn(t, s, jobs)
	for tries := 0; runtime.NumGoroutine() > goroutines && tries < 500; tries++ {
		time.Sleep(10 * time.Millisecond)
	}
	if openFiles(t) > handles || runtime.NumGoroutine() > goroutines || !reflect.DeepEqual(files(t, s.dir), disk) || len(s.headlines) > 0 {
		t.Errorf("%d open files (were %d), %d goroutines (were %d), %d headlines, and on disk %v",
			openFiles(t), handles, runtime.NumGoroutine(), goroutines, len(s.headlines), files(t, s.dir))
	}
}

func TestChurnLeavesNothing(t *testing.T) { checkChurnLeavesNothing(t, 40) }

func TestFewDatabasesStayOpenAndNotForEver(t *testing.T) {
	s := open(t, t.TempDir())
	before := openFiles(t)
	for i := range maxKept + 2 {
		must(t, s.Commit(t.Context(), summaryOf(fmt.Sprint(i), i), pages(2, 800)))
		checkPages(t, s, fmt.Sprint(i), 2, 800)
	}
	s.mutex.Lock()
	if s.recent.Len() != maxKept {
		t.Errorf("%d are open", s.recent.Len())
	}
	for _, db := range s.recent.Values() {
		db.idle.Reset(0)
	}
	s.mutex.Unlock()
	for tries := 0; openFiles(t) > before; tries++ {
		if time.Sleep(10 * time.Millisecond); tries == 500 {
			t.Fatalf("%d files are open, and %d were", openFiles(t), before)
		}
	}
	checkPages(t, s, "3", 2, 800)
}
