package source

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"longpole/internal/format"
	"longpole/internal/format/split"
	"longpole/internal/job"
	"longpole/internal/source/files"
	"longpole/internal/testing/testenv"
)

// pack runs a shell command beside a copy of the example called run, and returns the path of the file out.
func pack(t testing.TB, command, out string) string {
	t.Helper()
	for _, program := range []string{"zip", "zstd", "bzip2"} {
		if strings.Contains(command, program+" ") && !strings.Contains(command, "gzip ") {
			testenv.Program(t, program)
		}
	}
	dir := t.TempDir()
	copyExample(t, filepath.Join(dir, "run"))
	cmd := exec.Command("sh", "-ec", command)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "OUT="+filepath.Join(dir, out))
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, said)
	}
	return filepath.Join(dir, out)
}

const macLitter = `mkdir -p __MACOSX/run; echo x | tee run/._traces.otf2 run/traces/._0.evt __MACOSX/run/._traces.otf2 __MACOSX/run/traces.otf2 run/.DS_Store; `

func TestArchivesAsPeoplePackThem(t *testing.T) {
	for name, command := range map[string]string{
		"top.tar":             `tar cf $OUT run`,
		"dot.tar.gz":          `tar czf $OUT -C run .`,
		"bare.tgz":            `cd run; tar czf $OUT traces.otf2 traces.def traces`,
		"nested.tar.zst":      `mkdir -p a/b; mv run a/b/scorep-20260101_1200; echo x >a/core; echo y >a/exports.def; tar c a | zstd -qo $OUT`,
		"parallel.tar.zst":    `tar c run | pzstd -qo $OUT`,
		"old.tar.bz2":         `tar c run | bzip2 -c >$OUT`,
		"absolute.tar":        `tar cPf $OUT $PWD/run`,
		"upward.tar":          `mkdir d; cd d; tar cPf $OUT ../run`,
		"v7.tar":              `tar --format=v7 -cf $OUT run`,
		"pax.tar":             `L=é$(printf %0150d 0); mv run $L; tar --format=pax --pax-option=comment=all -cf $OUT $L`,
		"sparse.tar":          `truncate -s 3M run/core; tar cSf $OUT run`,
		"hard-links.tar.gz":   `mkdir old; ln run/traces/1.evt old/saved; ln run/traces/2.evt old/2.evt; tar czf $OUT old run`,
		"named-twice.tar":     `tar cf $OUT run run/traces.otf2 run/traces`,
		"symlinks.tar":        `mv run/traces.def defs; ln -s ../defs run/traces.def; ln -s run latest; mkfifo pipe; tar cf $OUT run defs latest pipe`,
		"appended.tar":        `mv run/traces.def d; : >run/traces.def; tar cf $OUT run; mv d run/traces.def; tar rf $OUT run/traces.def`,
		"mac.tar.gz":          macLitter + `tar czf $OUT run`,
		"padded.tar.gz":       `tar czf $OUT run; head -c 5000 /dev/zero >>$OUT`,
		"not-really.tar.gz":   `tar cf $OUT run`,
		"not-really.zip":      `tar czf $OUT run`,
		"no extension":        `tar czf "$OUT" run`,
		"top.zip":             `zip -qr $OUT run`,
		"stored-no-dirs.zip":  `cd run; zip -qrD0 $OUT .`,
		"streamed.zip":        `zip -qr - run | cat >$OUT`,
		"zip64.zip":           `zip -qr -fz $OUT run`,
		"mac.zip":             macLitter + `zip -qr $OUT run __MACOSX`,
		"symlinks.zip":        `mv run/traces.def defs; ln -s ../defs run/traces.def; zip -qry $OUT run defs`,
		"beside-profile.tzst": `tar cf run/profile.cubex -T /dev/null; tar c run | zstd -qo $OUT`,
	} {
		t.Run(name, func(t *testing.T) {
			path := pack(t, command, name)
			o := newOpener(t, Config{Roots: []string{filepath.Dir(path)}})
			check(t, o.Check(t.Context(), path))
			tr, err := openAsJob(t, o, path)
			isExample(t)(tr, err)
			if got := tr.Definitions().Path; got != path {
				t.Errorf("the trace is called %s", got)
			}
		})
	}
}

func TestZipWithBackslashes(t *testing.T) {
	var packed bytes.Buffer
	archive, from := zip.NewWriter(&packed), os.DirFS(example(t))
	check(t, fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		check(t, err)
		if entry.IsDir() {
			name += "/"
		}
		data, _ := fs.ReadFile(from, name)
		w, err := archive.Create(strings.ReplaceAll("run/"+name, "/", `\`))
		check(t, err)
		_, err = w.Write(data)
		return err
	}))
	check(t, archive.Close())
	path := filepath.Join(t.TempDir(), "run.zip")
	check(t, os.WriteFile(path, packed.Bytes(), 0o600))
	isExample(t)(openAsJob(t, newOpener(t, Config{Anywhere: true}), path))
}

func TestArchivesThatAreRefused(t *testing.T) {
	const flip = `; printf '\377\1\377' | dd of=$OUT bs=1 conv=notrunc seek=`
	for name, c := range map[string]struct{ command, want string }{
		"two.tgz":       {`cp -r run again; tar czf $OUT run again`, "holds 2 traces, again/traces.otf2, run/traces.otf2"},
		"none.tar":      {`tar cf $OUT run/hidden-cause.c`, "holds no trace"},
		"profile.zip":   {`echo >profile.cubex; zip -q $OUT profile.cubex`, "SCOREP_ENABLE_TRACING=true"},
		"events.tar":    {`tar cf $OUT run/traces`, "no anchor file"},
		"anchor.tar":    {`tar cf $OUT run/traces.otf2 run/traces.def`, "anchor.tar/run/traces is missing"},
		"link.tar":      {`mv run/traces.def .; ln -s $PWD/traces.def run; tar cf $OUT run`, "run/traces.def only as a link"},
		"loop.tar":      {`ln -sf traces.def run/traces.defx; rm run/traces.def; ln -s traces.defx run/traces.def; tar cf $OUT run`, "only as a link"},
		"cut.tar":       {`tar cf $OUT run; truncate -s 20000 $OUT`, "is truncated"},
		"cut.tgz":       {`tar czf $OUT run; truncate -s -1000 $OUT`, "is truncated"},
		"no-sum.tgz":    {`tar czf $OUT run; truncate -s -3 $OUT`, "is truncated"},
		"cut.tar.zst":   {`tar c run | zstd -qo $OUT; truncate -s 1000 $OUT`, "is truncated"},
		"cut.zip":       {`zip -qr $OUT run; truncate -s -1000 $OUT`, "is truncated"},
		"flipped.tgz":   {`tar czf $OUT run` + flip + `$(($(stat -c%s $OUT) - 7))`, "is a damaged gzip file"},
		"flipped.zip":   {`zip -qr0 $OUT run/traces.def run` + flip + `500`, "is a damaged zip file"},
		"secret.zip":    {`zip -qr -P word $OUT run`, "is encrypted"},
		"defs.gz":       {`gzip -c run/traces.def >$OUT`, "not of a tar file"},
		"anchor.gz":     {`echo short | gzip -c >$OUT`, "not of a tar file"},
		"long.tar.zst":  {`tar c run | zstd -q --long=30 -o $OUT`, "without zstd --long"},
		"bomb.tgz":      {`truncate -s 5M run/core; tar czf $OUT run`, "more than the limit of 4"},
		"holes.tar":     {`truncate -s 1T run/traces/9.evt; tar cSf $OUT run`, "more than the limit of 4"},
		"bomb.zip":      {`truncate -s 5M run/core; zip -qr $OUT run`, "more than the limit of 4"},
		"trailer.tgz":   {`{ tar c run; head -c 9000000 /dev/zero; } | gzip -c >$OUT`, "more than the limit of 4"},
		"crowded.tar":   {`cd run; touch $(seq 100); tar cf $OUT .`, "limit of 100 entries"},
		"crowded.zip":   {`cd run; touch $(seq 100); zip -qr $OUT .`, "limit of 100 entries"},
		"not-otf2.tar":  {`echo text >run/traces.otf2; tar cf $OUT run`, "not-otf2.tar/run/traces.otf2 is not a trace"},
		"twice.tar.tgz": {`tar cf inner.tar run; tar czf $OUT inner.tar`, "holds no trace"},
	} {
		t.Run(name, func(t *testing.T) {
			path := pack(t, c.command, name)
			_, err := openAsJob(t, newOpener(t, Config{Anywhere: true, Limits: Limits{UnpackedBytes: 4 << 20, Entries: 100}}), path)
			wantError(t, err, path, c.want)
			if errors.Is(err, ErrTooLarge) != strings.Contains(c.want, "limit") {
				t.Errorf("%v is wrong about being ErrTooLarge", err)
			}
		})
	}
}

func TestEveryCutOfATarFileIsNoticed(t *testing.T) {
	path := pack(t, `tar cf $OUT run`, "run.tar")
	whole, err := os.ReadFile(path)
	check(t, err)
	o := newOpener(t, Config{Anywhere: true})
	for size := len(bytes.TrimRight(whole, "\x00")) / tarBlock * tarBlock; size > 0; size -= tarBlock {
		check(t, os.Truncate(path, int64(size)))
		_, err := openAsJob(t, o, path)
		wantError(t, err, "is truncated")
	}
}

func TestDamageInAnArchiveNamesTheArchive(t *testing.T) {
	path := pack(t, `rm run/traces/3.evt; tar czf $OUT run`, "run.tgz")
	tr, err := openAsJob(t, newOpener(t, Config{Anywhere: true}), path)
	check(t, err)
	if _, damage := digest(t, tr); len(damage) != 1 || damage[0] != path+"/run/traces/3.evt is missing" {
		t.Errorf("the damage is %q", damage)
	}
}

func TestLostScratchIsNotTakenForDamage(t *testing.T) {
	o := newOpener(t, Config{Anywhere: true})
	tr, err := openAsJob(t, o, pack(t, `tar cf $OUT run`, "run.tar"))
	check(t, err)
	check(t, o.config.Scratch.Remove("job"))
	wantError(t, tr.NewReader().Open(0, 0), "unpacked copy cannot be read")
}

func TestReopen(t *testing.T) {
	o, temp := newOpener(t, Config{Anywhere: true}), t.TempDir()
	for _, ref := range []string{example(t), pack(t, `tar czf $OUT run`, "run.tgz")} {
		tr, release, err := o.Reopen(t.Context(), ref, job.Identity{}, split.Limits{TempDir: temp})
		isExample(t)(tr, err)
		if left, _ := os.ReadDir(temp); len(left) > 0 {
			t.Errorf("a kill would leave %v", left)
		}
		release()
	}
	wantEmpty(t, o.config.Scratch)
}

func TestUploads(t *testing.T) {
	packed, err := os.ReadFile(pack(t, `zip -qr $OUT run`, "run.zip"))
	check(t, err)
	o := newOpener(t, Config{Limits: Limits{UploadBytes: int64(len(packed))}})
	ref, err := o.SaveUpload(t.Context(), `C:\runs\my run.zip`, bytes.NewReader(packed))
	check(t, err)
	tr, err := openAsJob(t, o, ref)
	if isExample(t)(tr, err); tr.Definitions().Path != "my run.zip" {
		t.Errorf("the trace is called %s", tr.Definitions().Path)
	}
	check(t, o.config.Scratch.Remove("job"))
	id, _ := UploadID(ref)
	wantEmpty(t, o.config.Scratch, id)
	check(t, o.RemoveUpload(ref))
	if err := o.Check(t.Context(), ref); !errors.Is(err, ErrGone) {
		t.Errorf("after its removal: %v", err)
	}

	if _, err := o.SaveUpload(t.Context(), "big.zip", bytes.NewReader(append(packed, 0))); !errors.Is(err, ErrTooLarge) {
		t.Errorf("one byte too many: %v", err)
	}
	_, err = o.SaveUpload(t.Context(), "notes.txt", strings.NewReader("text"))
	wantError(t, err, "notes.txt is not a .tar")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = o.SaveUpload(cancelled, "run.zip", bytes.NewReader(packed))
	wantError(t, err, "was not saved")
	wantEmpty(t, o.config.Scratch)
	for _, ref := range []string{"upload:", "upload:../x/1/a", "upload:*/1/a", "upload:key/-1/a", "upload:key/1/"} {
		wantError(t, o.Check(t.Context(), ref), "not the name that an upload was given")
	}
}

func FuzzUnpack(f *testing.F) {
	var tarred, zipped bytes.Buffer
	tw, zw := tar.NewWriter(&tarred), zip.NewWriter(&zipped)
	for _, h := range []tar.Header{
		{Name: "a/t.otf2"}, {Name: "b"}, {Name: "a/t.def", Typeflag: tar.TypeLink, Linkname: "b"}, {Name: "a/t/0.evt", Typeflag: tar.TypeSymlink, Linkname: "../t.def"},
	} {
		_, err := zw.Create(h.Name)
		check(f, errors.Join(err, tw.WriteHeader(&h)))
	}
	check(f, errors.Join(tw.Close(), zw.Close()))
	f.Add(tarred.Bytes())
	f.Add(zipped.Bytes())
	const limit = 1 << 16
	o, path := newOpener(f, Config{Anywhere: true, Limits: Limits{UnpackedBytes: limit, Entries: 50}}), filepath.Join(f.TempDir(), "in.tar")
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(path, data, 0o600))
		_, err := format.Find(files.Local{}, path)
		packed, ok := errors.AsType[*format.Packed](err)
		if !ok {
			return
		}
		var out bytes.Buffer
		at, err := o.unpack(t.Context(), files.Local{}, packed, &out, 1<<30)
		if err != nil {
			wantError(t, err, path)
		} else if at.Offset > limit || at.Offset+at.Length != int64(out.Len()) {
			t.Errorf("the index is at %v of %d bytes", at, out.Len())
		}
	})
}
