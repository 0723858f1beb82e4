package scratch

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"longpole/internal/cluster/streams"
)

const (
	streamName = "LONGPOLE_V1_SCRATCH"
	// subjects go on with JOB.piece.ATTEMPT, or JOB.blob.NAME with the name in hexadecimal.
	subjects = "longpole.v1.scratch."
)

// stream keeps each piece of a blob as a message, and then a manifest of varints: the size, and
// the steps from one piece's sequence number to the next. It reads through the stream's leader,
// as a replica may lack what another worker has just written.
type stream struct {
	js        jetstream.JetStream
	stream    jetstream.Stream
	serverDir string
}

func newStream(ctx context.Context, nc *nats.Conn, o options) (*stream, error) {
	if nc == nil {
		return nil, errors.New("there is no connection to NATS")
	}
	// A piece comes back in base64.
	if limit := nc.MaxPayload(); limit > 0 && limit < 2*blockSize {
		return nil, fmt.Errorf("the server's max_payload is %d, and must be at least %d", limit, 2*blockSize)
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	s := &stream{js: js, serverDir: o.serverDir}
	return s, request(ctx, func(ctx context.Context) (err error) {
		// An operator's settings are kept.
		if s.stream, err = js.Stream(ctx, streamName); errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && streams.Unsized(s.stream) {
			s.stream, err = streams.Size(ctx, js, jetstream.StreamConfig{
				Name: streamName, Subjects: []string{subjects + ">"}, Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, Replicas: o.replicas,
			})
		}
		return err
	})
}

func (s *stream) pieceSize() int { return blockSize }

func manifestSubject(id, name string) string {
	return subjects + id + ".blob." + hex.EncodeToString([]byte(name))
}

func (s *stream) create(id, name string) upload {
	return &streamUpload{stream: s, pieces: subjects + id + ".piece." + rand.Text()[:12], manifest: manifestSubject(id, name)}
}

func (s *stream) find(ctx context.Context, id, name string) (*stored, error) {
	manifest, err := s.last(ctx, manifestSubject(id, name))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	size, sequences, ok := parseManifest(manifest.Data)
	if !ok {
		return nil, fmt.Errorf("%s has a malformed manifest", name)
	}
	fetch := func(ctx context.Context, into []byte, offset int64) error {
		return request(ctx, func(ctx context.Context) error {
			piece, err := s.stream.GetMsg(ctx, sequences[offset/blockSize])
			if err != nil {
				return err
			}
			if len(piece.Data) != len(into) || !strings.HasPrefix(piece.Subject, subjects+id+".piece.") {
				return fmt.Errorf("a piece of %s has been replaced", name)
			}
			copy(into, piece.Data)
			return nil
		})
	}
	return &stored{size: size, fetch: fetch}, nil
}

func parseManifest(data []byte) (size int64, sequences []uint64, ok bool) {
	size, n := binary.Varint(data)
	var sequence uint64
	for n > 0 && n < len(data) {
		var step uint64
		data = data[n:]
		step, n = binary.Uvarint(data)
		sequence += step
		sequences = append(sequences, sequence)
	}
	return size, sequences, n > 0 && size >= 0 && int64(len(sequences)) == (size+blockSize-1)/blockSize
}

func (s *stream) last(ctx context.Context, subject string) (msg *jetstream.RawStreamMsg, err error) {
	err = request(ctx, func(ctx context.Context) (err error) {
		msg, err = s.stream.GetLastMsgForSubject(ctx, subject)
		return err
	})
	return msg, err
}

func (s *stream) purge(ctx context.Context, subject string) error {
	return streams.Purge(ctx, s.stream, subject, s.serverDir)
}

func (s *stream) remove(ctx context.Context, id string) error { return s.purge(ctx, subjects+id+".>") }

// info asks through a handle of its own, because Info changes the one that it is called on.
func (s *stream) info(ctx context.Context, options ...jetstream.StreamInfoOpt) (info *jetstream.StreamInfo, err error) {
	err = request(ctx, func(ctx context.Context) error {
		handle, err := s.js.Stream(ctx, streamName)
		if err != nil {
			return err
		}
		if info = handle.CachedInfo(); len(options) > 0 {
			info, err = handle.Info(ctx, options...)
		}
		return err
	})
	return info, err
}

func (s *stream) jobs(ctx context.Context) ([]Job, error) {
	info, err := s.info(ctx, jetstream.WithSubjectFilter(subjects+">"))
	if err != nil {
		return nil, err
	}
	ids := map[string]bool{}
	for subject := range info.State.Subjects {
		id, _, _ := strings.Cut(strings.TrimPrefix(subject, subjects), ".")
		ids[id] = true
	}
	var jobs []Job
	for id := range ids {
		switch msg, err := s.last(ctx, subjects+id+".>"); {
		case err == nil:
			jobs = append(jobs, Job{ID: id, Written: msg.Time})
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return jobs, nil
}

// free knows only of a limit on the stream: a client cannot see the server's disk.
func (s *stream) free(ctx context.Context) (int64, error) {
	info, err := s.info(ctx)
	if err != nil || info.Config.MaxBytes <= 0 {
		return math.MaxInt64, err
	}
	return max(0, info.Config.MaxBytes-int64(info.State.Bytes)), nil
}

type streamUpload struct {
	stream           *stream
	pieces, manifest string
	size             int64
	sequence         uint64
	steps            []byte
}

// publish may store a message twice, which does no harm: the manifest names one of them.
func (u *streamUpload) publish(ctx context.Context, subject string, data []byte) (ack *jetstream.PubAck, err error) {
	err = request(ctx, func(ctx context.Context) (err error) {
		ack, err = u.stream.js.Publish(ctx, subject, data)
		return err
	})
	if streams.Full(err) {
		err = fmt.Errorf("NATS cannot store more (%w); give it more room, or use --scratch to name a directory or a bucket", err)
	}
	return ack, err
}

func (u *streamUpload) add(ctx context.Context, piece []byte) error {
	ack, err := u.publish(ctx, u.pieces, piece)
	if err == nil {
		u.steps = binary.AppendUvarint(u.steps, ack.Sequence-u.sequence)
		u.sequence, u.size = ack.Sequence, u.size+int64(len(piece))
	}
	return err
}

func (u *streamUpload) finish(ctx context.Context, piece []byte) error {
	if len(piece) > 0 {
		if err := u.add(ctx, piece); err != nil {
			return err
		}
	}
	_, err := u.publish(ctx, u.manifest, append(binary.AppendVarint(nil, u.size), u.steps...))
	return err
}

func (u *streamUpload) discard(ctx context.Context) error { return u.stream.purge(ctx, u.pieces) }

// request is streams.Retry, in which a missing message gives fs.ErrNotExist.
func request(ctx context.Context, call func(context.Context) error) error {
	err := streams.Retry(ctx, call)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return fs.ErrNotExist
	}
	return err
}
