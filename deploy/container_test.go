// Package deploy_test runs the deployments without a container engine. Each container is a
// process under bubblewrap, with its own command, variables, mounts and user.
package deploy_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"longpole/internal/testing/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// output runs a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%v: %v\n%s", cmd, err, exit.Stderr)
	}
	check(t, err)
	return string(out)
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for err := try(); err != nil; err = try() {
		if time.Sleep(100 * time.Millisecond); t.Failed() || time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// programsVariable names a directory with longpole and nats-server. It is set only in a private network.
const programsVariable = "DEPLOY_TEST_PROGRAMS"

// inPrivateNetwork runs a test in a process whose network has only loopback. There, containers
// can listen on their own ports and on every address.
func inPrivateNetwork(t *testing.T, test func(*testing.T), programs ...string) {
	if os.Getenv(programsVariable) != "" {
		test(t)
		return
	}
	t.Parallel()
	for _, program := range append(programs, "bwrap") {
		testenv.Program(t, program)
	}
	dir := t.TempDir()
	check(t, os.Symlink(testenv.Longpole(t), filepath.Join(dir, "longpole")))
	check(t, os.Symlink(natsServer(t), filepath.Join(dir, "nats-server")))
	self, err := os.Executable()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), "bwrap", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/", self, "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), programsVariable+"="+dir)
	said, err := cmd.CombinedOutput()
	if t.Logf("%s", said); err != nil || !bytes.Contains(said, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("in its private network, the test did not pass: %v", err)
	}
}

var natsBuild sync.Mutex

// natsServer builds the server that go.mod names, which is also the tag of the images.
func natsServer(t *testing.T) string {
	natsBuild.Lock()
	defer natsBuild.Unlock()
	path := filepath.Join(testenv.Root(t), "build", "nats-server")
	output(t, exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "github.com/nats-io/nats-server/v2"))
	return path
}

type mount struct {
	from, to string
	readOnly bool
}

// A container has a root directory that it cannot write, and that holds only its one program.
type container struct {
	image, hostname string
	// entrypoint replaces the image's.
	entrypoint, args, env []string
	mounts                []mount
	// hosts is the content of /etc/hosts.
	hosts string
}

// longpoleImage stands for what the Dockerfile builds. Any other image is that of NATS.
const longpoleImage = "longpole"

// dockerfile returns the argument of the last instruction that starts with a prefix.
func dockerfile(t *testing.T, prefix string) string {
	text, err := os.ReadFile("Dockerfile")
	check(t, err)
	found := regexp.MustCompile(`(?m)^`+prefix+` (.*)$`).FindAllSubmatch(text, -1)
	if found == nil {
		t.Fatalf("the Dockerfile has no %s", prefix)
	}
	return string(found[len(found)-1][1])
}

func (c container) command(ctx context.Context, t *testing.T) *exec.Cmd {
	program, at, env := "nats-server", "/usr/local/bin/nats-server", []string{"PATH=/usr/local/bin"}
	if c.image == longpoleImage {
		program, at, env = "longpole", dockerfile(t, "COPY --from=build /out/longpole"), strings.Fields(dockerfile(t, "ENV"))
		if c.entrypoint == nil {
			check(t, json.Unmarshal([]byte(dockerfile(t, "ENTRYPOINT")), &c.entrypoint))
		}
	} else if !strings.HasPrefix(c.image, "nats:") {
		t.Fatalf("no program stands for the image %q", c.image)
	}
	user, group, _ := strings.Cut(dockerfile(t, "USER"), ":")
	args := []string{
		"--unshare-user", "--uid", user, "--gid", group, "--cap-drop", "ALL", "--unshare-pid", "--die-with-parent",
		"--unshare-uts", "--hostname", c.hostname, "--proc", "/proc", "--dev", "/dev", "--chdir", "/",
		"--ro-bind", filepath.Join(os.Getenv(programsVariable), program), at,
		"--ro-bind", writeFile(t, t.TempDir(), "hosts", c.hosts), "/etc/hosts",
		// The tests' builds are not static, unlike the image's.
		"--ro-bind", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64",
	}
	for _, m := range c.mounts {
		args = append(args, map[bool]string{false: "--bind", true: "--ro-bind"}[m.readOnly], m.from, m.to)
	}
	args = append(append(append(args, "--remount-ro", "/"), c.entrypoint...), c.args...)
	cmd := exec.CommandContext(ctx, "bwrap", args...)
	cmd.Env = slices.Concat(env, c.env)
	return cmd
}

// background runs a command until the test ends, and shows its last words if the test fails.
func background(t *testing.T, name string, cmd *exec.Cmd) {
	var said bytes.Buffer
	cmd.Stdout, cmd.Stderr = &said, &said
	check(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := cmd.Wait(); t.Context().Err() == nil {
			t.Errorf("%s has ended: %v", name, err)
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-ended
		if t.Failed() {
			t.Logf("%s said last:\n%s", name, said.Bytes()[max(0, said.Len()-2000):])
		}
	})
}

func (c container) start(t *testing.T) { background(t, c.hostname, c.command(t.Context(), t)) }

func examples(t *testing.T) string { return filepath.Join(testenv.Root(t), "examples") }

// client is the variables of a user's longpole command.
type client []string

func (c client) command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, filepath.Join(os.Getenv(programsVariable), "longpole"), args...)
	cmd.Env = c
	return cmd
}

// analyse runs the example through the service, and returns the job's id.
func (c client) analyse(t *testing.T, trace string, flags ...string) string {
	t.Helper()
	var summary struct {
		Job      string
		Findings []struct{ Title string }
	}
	check(t, json.Unmarshal([]byte(output(t, c.command(t, append([]string{"submit", trace, "--wait", "--json"}, flags...)...))), &summary))
	if len(summary.Findings) == 0 || !strings.Contains(summary.Findings[0].Title, "refine_mesh") {
		t.Errorf("the findings are %v", summary.Findings)
	}
	return summary.Job
}
