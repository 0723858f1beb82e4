package nsight_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/format/nsight"
	"longpole/internal/format/split"
	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
	"longpole/internal/source/s3/s3test"
)

const epoch = 1_780_000_000_000_000_000

// rankFile is one rank's export, whose session began some microseconds before the others'.
func rankFile(computes, earlier int) *export {
	x := newExport(us)
	trains(x.process(7), computes, 1100)
	x.insert("TARGET_INFO_SESSION_START_TIME", epoch-earlier*us)
	for _, table := range []string{"RUNTIME", "KERNEL"} {
		fmt.Fprintf(&x.sql, "UPDATE CUPTI_ACTIVITY_KIND_%s SET start = start + %d, end = end + %[2]d;", table, earlier*us)
	}
	return x
}

func refusal(t *testing.T, path string) string {
	t.Helper()
	_, err := local.Run(t.Context(), local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 1, Memory: 256 << 20}, job.Request{Trace: path})
	if err == nil {
		t.Fatalf("%s is not refused", path)
	}
	return err.Error()
}

func TestAFileForEachRank(t *testing.T) {
	t.Chdir(t.TempDir())
	Must(t, os.Mkdir("run", 0o700))
	rankFile(400, 5000).save(t, "run/rank2.sqlite")
	rankFile(1000, 0).save(t, "run/rank10.sqlite")
	Must(t, os.WriteFile("run/rank2.nsys-rep", []byte("NVIDIA"), 0o600))
	Must(t, exec.Command("sh", "-c", "tar czf run.tgz run && cp -r run zipped && gzip zipped/*.sqlite").Run())
	for _, path := range []string{"run", "run.tgz", "zipped"} {
		s := Analyse(t, job.Request{Trace: path})
		Near(t, "wait_nxn of "+path, s.Totals["wait_nxn"], 3*600e-6, 1e-12)
		if len(s.Findings) == 0 || !reflect.DeepEqual(s.Findings[0].Ranks, []int{1}) {
			t.Errorf("the findings of %s are %+v, want rank 1", path, s.Findings)
		}
	}
	if left, _ := filepath.Glob("run/*"); len(left) != 3 {
		t.Errorf("the directory now holds %v", left)
	}
	if s := Analyse(t, job.Request{Trace: "run/rank2.sqlite"}); s.Ranks != 1 {
		t.Errorf("one file gives %d ranks", s.Ranks)
	}
	Must(t, exec.Command("cp", "run/rank2.sqlite", "zipped").Run())
	if got := refusal(t, "zipped"); !strings.Contains(got, "exports of the same process") {
		t.Errorf("a file beside its compressed copy gives %q", got)
	}
	later := rankFile(400, 0)
	later.sql.WriteString("UPDATE TARGET_INFO_SESSION_START_TIME SET utcEpochNs = utcEpochNs + 60000000000;")
	later.save(t, "run/second.sqlite")
	if got := refusal(t, "run"); !strings.Contains(got, "second.sqlite starts") || !strings.Contains(got, "not of one run") {
		t.Errorf("two runs give %q", got)
	}
}

func TestExportsInABucket(t *testing.T) {
	dir := t.TempDir()
	rankFile(400, 5000).save(t, filepath.Join(dir, "0.sqlite"))
	rankFile(1000, 0).save(t, filepath.Join(dir, "1.sqlite"))
	Near(t, "wait_nxn", Analyse(t, job.Request{Trace: s3test.Start(t).Copy(t, dir, "run")}).Totals["wait_nxn"], 3*600e-6, 1e-12)
}

func TestRanksOfMPIInSeveralFiles(t *testing.T) {
	dir := t.TempDir()
	sender, receiver := newExport(us), newExport(us)
	sender.process(7).mpi(1, 100).message(50, 51, "MPI_Send", 1, 0, nil)
	receiver.process(7).mpi(0, 100).message(20, 52, "MPI_Recv", 2, 1, nil)
	sender.save(t, filepath.Join(dir, "a.sqlite"))
	receiver.save(t, filepath.Join(dir, "b.sqlite"))
	expectWaits(t, Analyse(t, job.Request{Trace: dir}), map[string]float64{"late_sender": 30})
	receiver.save(t, filepath.Join(dir, "c.sqlite"))
	if got := refusal(t, dir); !strings.Contains(got, "c.sqlite both hold rank 0") {
		t.Errorf("a rank that is there twice gives %q", got)
	}
}

func TestAReportGetsTheCommandThatExportsIt(t *testing.T) {
	t.Chdir(t.TempDir())
	Must(t, os.Mkdir("my run", 0o700))
	for _, name := range []string{"my run/a.nsys-rep", "my run/b.nsys-rep"} {
		Must(t, os.WriteFile(name, []byte("NVIDIA Tegra Profiler Report\x00"), 0o600))
	}
	Must(t, exec.Command("tar", "cf", "run.tar", "my run").Run())
	for path, want := range map[string]string{
		"my run/a.nsys-rep": "my run/a.sqlite' '",
		"my run":            `my run'/*.nsys-rep; do nsys export --type sqlite --output "${f%.*}.sqlite" "$f"; done`,
		"run.tar":           "nsys export --type sqlite",
	} {
		if got := refusal(t, path); !strings.Contains(got, want) || !strings.Contains(got, "nsys export --type sqlite") {
			t.Errorf("%s gives %q, want %q", path, got, want)
		}
	}
}

func TestTheEnvironmentStaysInTheFile(t *testing.T) {
	const secret = "hunter2-planted"
	x := rankFile(400, 0)
	x.insert("META_DATA_CAPTURE", "PROCESS_0:ENVIRONMENT_VARIABLE", "TOKEN="+secret)
	x.insert("META_DATA_EXPORT", "EXPORT_PARAM_INPUT_PATH", secret)
	x.insert("META_DATA_EXPORT", "EXPORT_PRODUCT_VERSION", "2026.2.1.210-"+secret)
	x.insert("TARGET_INFO_SYSTEM_ENV", "DeviceEnvironment", secret)
	x.insert("TARGET_INFO_SYSTEM_ENV", "Hostname", "node1")
	x.insert("ThreadNames", x.intern(secret), x.process(7).globalTid())
	x.insert("NVTX_EVENTS", 1, nil, x.process(7).globalTid(), 39, secret, nil, nil)
	x.intern("TOKEN=" + secret)
	tr := x.read(t)
	if d := tr.Definitions(); d.Format != "Nsight Systems 2026.2" || d.Nodes[0] != "node1" || strings.Contains(fmt.Sprint(*d), secret) {
		t.Errorf("the definitions are %+v", *d)
	}
	store := t.TempDir()
	s, err := local.Run(t.Context(), local.Options{Store: store, Scratch: t.TempDir(), Workers: 1, Memory: 256 << 20}, job.Request{Trace: x.file(t)})
	if Must(t, err); strings.Contains(fmt.Sprint(*s), secret) {
		t.Error("the summary has the secret")
	}
	Must(t, filepath.WalkDir(store, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), secret) {
			t.Errorf("%s has the secret", path)
		}
		return err
	}))
}

func TestAnotherDatabaseIsNoRank(t *testing.T) {
	dir, other := t.TempDir(), &export{}
	other.sql.WriteString("CREATE TABLE notes (text);")
	if got := refusal(t, other.save(t, filepath.Join(dir, "a.sqlite"))); !strings.Contains(got, "no export of Nsight Systems") {
		t.Errorf("it gives %q", got)
	}
	rankFile(400, 0).save(t, filepath.Join(dir, "b"))
	if s := Analyse(t, job.Request{Trace: dir}); s.Ranks != 1 {
		t.Errorf("the directory has %d ranks", s.Ranks)
	}
}

func TestStringsNeedNoPrimaryKey(t *testing.T) {
	x := rankFile(400, 0)
	want := Listing(t, x.read(t))
	x.sql.WriteString("CREATE TABLE s AS SELECT * FROM StringIds ORDER BY id DESC; DROP TABLE StringIds; ALTER TABLE s RENAME TO StringIds;")
	if got := Listing(t, x.read(t)); got != want {
		t.Errorf("the trace is\n%s\nwant\n%s", got, want)
	}
}

func TestBadFiles(t *testing.T) {
	changed := func(sql string) string {
		x := rankFile(400, 0)
		x.sql.WriteString(sql + ";")
		return x.bytes(t)
	}
	whole := rankFile(400, 0).bytes(t)
	const endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i AS start, i AS end FROM n"
	for _, c := range []struct{ content, want string }{
		{whole[:len(whole)/2], "is cut short"},
		{whole[:50], "is cut short"},
		{whole[:100] + strings.Repeat("\xff", len(whole)-100), "is damaged (database disk image is malformed)"},
		{linkedTwice(t), "are out of order"},
		{newExport(1).bytes(t), "has no records of CUDA, NVTX or MPI"},
		{changed("DROP TABLE StringIds"), "no export of Nsight Systems"},
		{changed("DROP TABLE NVTX_EVENTS; CREATE VIEW NVTX_EVENTS AS " + endless), "NVTX_EVENTS is not an ordinary table"},
		{changed("ALTER TABLE NVTX_EVENTS ADD COLUMN big AS (zeroblob(1e9))"), "NVTX_EVENTS has a computed column"},
		{changed("ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL DROP COLUMN streamId"), "lacks the column streamId of CUPTI_ACTIVITY_KIND_KERNEL"},
		{changed("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = 'soon'"), "row 1 of CUPTI_ACTIVITY_KIND_KERNEL has text in place of a number"},
		{changed("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = 1 << 61"), "years apart"},
		{changed("UPDATE StringIds SET value = hex(zeroblob(600000)) WHERE id = 1"), "too big"},
	} {
		if _, err := Split(t, nsight.Split, split.Limits{}, c.content, nil); err == nil || !strings.HasPrefix(err.Error(), "run ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("the error is %v, want %q", err, c.want)
		}
	}
}

// linkedTwice is a file in which the last child of a table's page is its first again.
func linkedTwice(t *testing.T) string {
	x := rankFile(400, 0)
	for i := range 100 {
		x.process(7).nvtx(i, i, "range")
	}
	const pageSize, interiorPage = 512, 5
	content := []byte(x.bytes(t))
	for page := content[pageSize:]; len(page) > 0; page = page[pageSize:] {
		if page[0] == interiorPage && binary.BigEndian.Uint16(page[3:]) > 4 {
			copy(page[8:12], page[binary.BigEndian.Uint16(page[12:]):])
		}
	}
	return string(content)
}

func TestACancelledSplitStops(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err := split.Run(ctx, nsight.Split, split.Input{Path: "run", Text: strings.NewReader(rankFile(400, 0).bytes(t))}, split.Limits{}, io.Discard)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

func fuzzed() *export {
	x := newExport(1)
	a, b := x.process(7).mpi(0, 9000), x.process(8).mpi(1, 9000)
	trains(a, 400, 1100)
	trains(b, 1000, 1100)
	a.nvtx(0, 100, "ProfilerStep#1")
	thread{x, 7, 9}.nvtx(20, 30, "autograd::engine::evaluate_function: A")
	a.message(7000, 7001, "MPI_Isend", 1, 1, 3)
	a.wait(7002, 7003, "MPI_Waitany", 3)
	b.message(7000, 7004, "MPI_Recv", 1, 0, nil)
	a.collective(8000, 8001, "MPI_Bcast", 1, 0, nil)
	b.collective(8000, 8001, "MPI_Bcast", 1, 0, nil)
	x.insert("MPI_COMMUNICATORS", 0, 0, 1, 0, 2, 0, 1)
	x.insert("MPI_COMMUNICATORS", 1, 0, 1, 1, 2, 0, 1)
	return x
}

func readsOrRefuses(t *testing.T, content string) {
	if tr, err := Split(t, nsight.Split, split.Limits{}, content, nil); err == nil {
		Listing(t, tr)
	} else if !strings.HasPrefix(err.Error(), "run ") {
		t.Errorf("the error %q does not name the file", err)
	}
}

func FuzzBytes(f *testing.F) {
	whole := fuzzed().bytes(f)
	f.Add(uint16(0), []byte{})
	f.Add(uint16(len(whole)-40), []byte{0xff, 0x80})
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		content := []byte(whole)
		copy(content[int(at)%len(content):], patch)
		readsOrRefuses(t, string(content))
	})
}

func FuzzValues(f *testing.F) {
	var columns [][2]string
	for line := range strings.Lines(strings.TrimSpace(schema)) {
		if words := strings.Fields(strings.NewReplacer("(", "", ")", "", ",", "", ";", "").Replace(line)); words[2] != "StringIds" {
			for _, column := range words[3:] {
				columns = append(columns, [2]string{words[2], column})
			}
		}
	}
	for i := range columns {
		f.Add(uint8(i), uint8(1+i%2), []int64{-1, 1 << 62, 3}[i%3])
	}
	f.Fuzz(func(t *testing.T, which, every uint8, value int64) {
		x, column := fuzzed(), columns[int(which)%len(columns)]
		fmt.Fprintf(&x.sql, "UPDATE %s SET [%s] = %d WHERE (rowid - 1) %% %d = 0;", column[0], column[1], value, 1+every%4)
		readsOrRefuses(t, x.bytes(t))
	})
}
