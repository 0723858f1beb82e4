package source

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"longpole/internal/format/split"
	"longpole/internal/source/s3"
)

// site has the roots "root" and "second", and a trace beside them in "root-private".
type site struct {
	*Opener
	t   *testing.T
	dir string
}

func newSite(t *testing.T) site {
	s := site{t: t, dir: t.TempDir()}
	for _, dir := range []string{"root/run", "second/run", "root-private/hidden-name"} {
		copyExample(t, s.path(dir))
	}
	s.link("named", "second")
	s.Opener = newOpener(t, Config{Roots: []string{s.path("root"), s.path("named") + "/"}})
	return s
}

func (s site) path(name string) string { return s.dir + "/" + name }

func (s site) link(name, target string) {
	check(s.t, errors.Join(os.RemoveAll(s.path(name)), os.MkdirAll(filepath.Dir(s.path(name)), 0o700), os.Symlink(target, s.path(name))))
}

func TestLinksThatEndUnderARootAreFollowed(t *testing.T) {
	s := newSite(t)
	s.link("root/relative", "run")
	s.link("root/absolute", s.path("root/run"))
	s.link("root/across", "../second/run")
	s.link("home/scratch", s.path("root"))
	for _, name := range []string{
		"root/run", "root/run/", "root/x/../run/traces.otf2", "named/run", "second/run", "root/relative", "root/absolute", "root/across", "home/scratch/run",
	} {
		check(t, s.Check(t.Context(), s.path(name)))
		isExample(t)(openAsJob(t, s.Opener, s.path(name)))
	}
	wantError(t, s.Check(t.Context(), s.path("home/scratch/typo")), "does not exist")
	wantError(t, s.Check(t.Context(), s.path("root")), "a level down: give "+s.path("root/run/traces.otf2"))
}

func TestALinkToAnAnchorIsFollowed(t *testing.T) {
	s := newSite(t)
	s.link("root/latest.otf2", "run/traces.otf2")
	s.link("root/latest", s.path("second/run/traces.otf2"))
	s.link("root/one/traces.otf2", "../latest")
	// Where each file is a link to a name without meaning, as in git-annex, the links are the archive.
	copyExample(t, s.path("root/annexed"))
	check(t, os.Rename(s.path("root/annexed/traces.otf2"), s.path("second/SHA256-1")))
	s.link("root/annexed/traces.otf2", "../../second/SHA256-1")
	for _, o := range []*Opener{s.Opener, newOpener(t, Config{Anywhere: true})} {
		for _, name := range []string{"root/latest.otf2", "root/latest", "root/one", "root/annexed"} {
			isExample(t)(openAsJob(t, o, s.path(name)))
		}
	}
}

func TestRefusalsTellNothingOfWhatIsOutside(t *testing.T) {
	s := newSite(t)
	s.link("root/out", "../root-private")
	s.link("root/absolute", s.path("root-private"))
	s.link("root/anchor.otf2", "../root-private/hidden-name/traces.otf2")
	s.link("root/dangling", s.path("nothing"))
	var first string
	for _, name := range []string{
		"", "nothing", "root-private", "root-private/hidden-name", "root-private/hidden-name/traces.def/x", "root/../root-private",
		"root/out", "root/out/hidden-name", "root/out/nothing", "root/absolute", "root/absolute/hidden-name/traces.otf2", "root/dangling",
		"root/anchor.otf2",
	} {
		ref := s.path(name)
		_, opening := s.Open(t.Context(), Location{Job: "job", Ref: ref})
		_, unpacking := s.Unpack(t.Context(), Location{Job: "job", Ref: ref}, 0, split.Limits{})
		for _, err := range []error{s.Check(t.Context(), ref), opening, unpacking} {
			if !errors.Is(err, ErrForbidden) {
				t.Fatalf("%s: %v", name, err)
			}
			if said := strings.TrimPrefix(err.Error(), filepath.Clean(ref)); first == "" {
				first = said
			} else if said != first {
				t.Errorf("%s is refused with %q, and others with %q", name, said, first)
			}
		}
	}
	wantError(t, s.Check(t.Context(), "root/run"), "not an absolute path")
	wantError(t, s.Check(t.Context(), "https://example.invalid/run.tgz"), "must be a path or s3://")
	wantError(t, newOpener(t, Config{}).Check(t.Context(), s.path("root/run")), "--trace-root")
}

func TestAdviceDoesNotLookOutside(t *testing.T) {
	s := newSite(t)
	s.link("root/empty/sub", "../../root-private/hidden-name")
	wantError(t, s.Check(t.Context(), s.path("root/empty")), "holds no trace: give an OTF2 anchor")
	// The root is the events' directory of a trace whose anchor file is outside.
	events := s.path("root-private/hidden-name/traces")
	o := newOpener(t, Config{Roots: []string{events}})
	for _, ref := range []string{events, events + "/0.evt"} {
		if err := o.Check(t.Context(), ref); err == nil || strings.Contains(err.Error(), "hidden-name/traces.otf2") {
			t.Errorf("%s: %v", ref, err)
		}
	}
}

func TestEveryFileOfATraceIsConfined(t *testing.T) {
	for _, file := range []string{"traces.otf2", "traces.def"} {
		s := newSite(t)
		s.link("root/run/"+file, s.path("root-private/hidden-name/"+file))
		_, err := openAsJob(t, s.Opener, s.path("root/run"))
		wantError(t, err, file+" cannot be read: it is not under")
	}
	// These links appear only after the trace has been checked and opened.
	for file, ranks := range map[string]int{"traces/3.evt": 1, "traces/3.def": 1, "traces": 8} {
		s := newSite(t)
		tr, err := openAsJob(t, s.Opener, s.path("root/run"))
		check(t, err)
		s.link("root/run/"+file, s.path("root-private/hidden-name/"+file))
		_, damage := digest(t, tr)
		if len(damage) != ranks || !strings.Contains(damage[0], "it is not under") || strings.Contains(damage[0], "hidden-name") {
			t.Errorf("with %s outside, the damage is %q", file, damage)
		}
		if size := tr.Size(3); size > 0 && file != "traces/3.def" {
			t.Errorf("with %s outside, its size is known", file)
		}
	}
}

func TestBucketsAreConfined(t *testing.T) {
	// No refusal makes a request, so nothing needs to listen.
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	t.Setenv("AWS_ENDPOINT_URL", "")
	t.Setenv("AWS_REGION", "")
	t.Setenv("AWS_DEFAULT_REGION", "")
	o := newOpener(t, Config{})
	o.buckets, o.config.Roots = []s3.Path{{Bucket: "runs", Key: "team"}}, []string{"s3://runs/team"}
	for ref, want := range map[string]string{
		"s3://runs":                 "not under",
		"s3://runs/team-b/x":        "not under",
		"s3://runs/team.otf2":       "not under",
		"s3://runs2/team/x":         "not under",
		"s3://runs/team/../other":   `".."`,
		"s3://runs/team//x":         "empty",
		`s3://runs/team/..\other`:   "backslash",
		"s3://127.0.0.1:9000/team":  "not of the form",
		"s3://key:word@runs/team/x": "not of the form",
		"s3://runs/team/x":          "no S3 service is named",
	} {
		wantError(t, o.Check(t.Context(), ref), ref, want)
	}
}

func TestBadRoots(t *testing.T) {
	for _, root := range []string{"", filepath.Join(t.TempDir(), "absent"), os.DevNull, "s3://", "gs://runs"} {
		_, err := New(Config{Roots: []string{root}})
		wantError(t, err, root+" cannot be a trace root")
	}
	_, err := New(Config{Roots: []string{"s3://runs"}, S3: s3.Settings{Endpoint: "http://key:hunter2@127.0.0.1"}})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("an endpoint with a password gave %v", err)
	}
}

func TestProgramsThatATraceNamesAreConfined(t *testing.T) {
	s := newSite(t)
	s.link("root/app", "../root-private/hidden-name/traces.def")
	for _, name := range []string{"root/app", "root/../root-private/hidden-name/traces.def", "nothing"} {
		if _, err := s.openProgram(s.path(name)); !errors.Is(err, ErrForbidden) {
			t.Errorf("%s: %v", name, err)
		}
	}
	file, err := s.openProgram(s.path("root/run/traces.def"))
	check(t, err)
	check(t, file.Close())
}
