package streams

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// account starts a server with 1000 MiB of storage.
func account(t *testing.T, limits string) jetstream.JetStream {
	dir := t.TempDir()
	path := filepath.Join(dir, "nats.conf")
	check(t, os.WriteFile(path, fmt.Appendf(nil, `jetstream { store_dir: %q, max_file_store: 1000MB }
		accounts { site { users: [{user: any}], jetstream { %s } } }
		no_auth_user: any`, dir, limits), 0o600))
	options, err := server.ProcessConfigFile(path)
	check(t, err)
	options.DontListen, options.NoSigs = true, true
	s, err := server.NewServer(options)
	check(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	nc, err := nats.Connect("", nats.InProcessServer(s))
	check(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	check(t, err)
	return js
}

func TestSize(t *testing.T) {
	const required = "max_bytes_required: true, "
	names := []string{"LONGPOLE_V1_SCRATCH", "LONGPOLE_V1_TASKS", "LONGPOLE_V1_PAGES"}
	// Another program has reserved 100 MiB. The sizes are the least and the most MiB for each name.
	for limits, want := range map[string][3][2]int64{
		"max_file: 600MB":                         {{-1, -1}, {-1, -1}, {-1, -1}},
		required + "max_file: 600MB":              {{299, 300}, {14, 15}, {99, 100}},
		required + "disk_max_stream_bytes: 100MB": {{99, 100}, {99, 100}, {99, 100}},
		required + "max_streams: 9":               {{270, 540}, {13, 27}, {90, 180}},
	} {
		js := account(t, limits)
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OTHER", MaxBytes: 100 * mib})
		check(t, err)
		for i, name := range names {
			stream, err := Size(t.Context(), js, jetstream.StreamConfig{Name: name})
			check(t, err)
			if got := stream.CachedInfo().Config.MaxBytes >> 20; got < want[i][0] || got > want[i][1] || Unsized(stream) {
				t.Errorf("with %s, %s has %d MiB, want %v", limits, name, got, want[i])
			}
		}
	}
}

func TestRetryEndsWithTheFirstLastingAnswer(t *testing.T) {
	lasting := &jetstream.APIError{ErrorCode: codeStoreFailed}
	answers := []error{nats.ErrNoResponders, &jetstream.APIError{ErrorCode: codeNotLeader}, lasting, nil}
	err := Retry(t.Context(), func(context.Context) (err error) {
		err, answers = answers[0], answers[1:]
		return err
	})
	if !errors.Is(err, lasting) || !Full(err) {
		t.Errorf("got %v", err)
	}
}
