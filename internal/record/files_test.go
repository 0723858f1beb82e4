package record_test

import (
	"fmt"
	"maps"
	"testing"

	"longpole/internal/trace"
)

func TestFileAccess(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		s := newSession(t)
		cmd := s.recorder(m, m.launch(t, 2, m.compile(t, "testdata/files.c", "-O2", "-D_FORTIFY_SOURCE=2")), "--no-analyze")
		cmd.Dir = s.home
		s.succeed(cmd)
		r := s.load()
		got, fwrites := map[string]int64{}, 0
		var stack []string
		for _, e := range r.Events[1][0] {
			switch {
			case e.Kind == trace.Enter:
				if stack = append(stack, r.Region(e.Region).Name); stack[len(stack)-1] == "fwrite" {
					fwrites++
				}
			case e.Kind == trace.Leave:
				stack = stack[:len(stack)-1]
			case !e.UsesFile() || e.Kind == trace.CollectiveDone:
			default:
				// Which call of stdio empties the buffer depends on its size.
				where := stack[len(stack)-1]
				if stack[len(stack)-2] == "streams" {
					where = "streams"
				} else if e.Collective == trace.FileAccess {
					where += fmt.Sprint(" on ", e.Comm)
				}
				read, written := e.FileBytes()
				got[where+" <"], got[where+" >"] = got[where+" <"]+read, got[where+" >"]+written
			}
		}
		maps.DeleteFunc(got, func(_ string, bytes int64) bool { return bytes == 0 })
		if want := map[string]int64{
			"write >": 100, "pwrite >": 20, "pread <": 120, "streams >": 90000, "streams <": 90000,
			"MPI_File_write_at >": 4, "MPI_File_write_at_all on 0 >": 40, "MPI_File_iwrite_at_all on 0 >": 400, "MPI_File_write_at_all_begin >": 4000,
			"MPI_File_read_all on 0 <": 12, "MPI_File_read_at_all on 0 <": 120,
		}; !maps.Equal(got, want) {
			t.Errorf("the bytes are %v, want %v", got, want)
		}
		if fwrites > 200 {
			t.Errorf("%d of 10000 calls of fwrite were recorded, though the buffer served nearly all", fwrites)
		}
		expectVisits(t, r.profile(t, 1), map[string]int{"main/descriptors/open": 2, "main/descriptors/fsync": 1, "main/streams/fclose": 2})
		if totals := s.analyze(s.dir).Totals; totals["io_bytes_written"] != 2*94564 || totals["io_bytes_read"] != 2*90252 || totals["incomplete_collectives"] != 0 {
			t.Errorf("the totals are %v", totals)
		}
	})
}
