package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"longpole/internal/format"
	"longpole/internal/format/otf2"
	"longpole/internal/format/sion"
	"longpole/internal/job"
	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// A fingerprint is made of a trace's bytes, and of no name, date or decoded event. So it outlasts
// copying, packing and changes to the readers. Jobs store it: what is hashed must never change.
//
// Of an OTF2 archive it takes a sample, as any two recordings differ in nearly every timestamp,
// and in the start and length that their definitions give. Of a one-file trace it takes all
// the text, which is read anyway to split it.
const (
	// pieceSize is that of a piece of a sampled file.
	pieceSize = 16 << 10
	// partPieces are taken of each sampled file of an OTF2 archive, and packedPieces of a file that holds a whole trace.
	partPieces, packedPieces = 2, 32
)

// sampledLocations covers a small run whole, and a run of any size at several places.
var sampledLocations = []int{0, 1, 2, 3, 4, 5, 6, 7, 15, 63, 255, 1023, 4095, 16383, 65535}

// openArchive opens an OTF2 archive, and takes its fingerprint unless that is known.
func openArchive(system files.System, path, known string) (trace.Trace, error) {
	tr, err := format.OpenIn(system, path)
	if err != nil {
		return nil, err
	}
	defs := tr.Definitions()
	if defs.Fingerprint = known; known == "" {
		if defs.Fingerprint, err = fingerprintOTF2(system, defs.Path); err != nil {
			return nil, err
		}
	}
	return tr, nil
}

func fingerprintOTF2(system files.System, anchor string) (string, error) {
	stem := otf2.Stem(anchor)
	paths := []string{stem + otf2.Extension, stem + ".def"}
	for _, location := range sampledLocations {
		paths = append(paths, fmt.Sprintf("%s/%d.evt", stem, location))
	}
	samples := make([][]byte, len(paths))
	var group errgroup.Group // In a bucket, each read is a request.
	for i, path := range paths {
		group.Go(func() (err error) {
			samples[i], err = sample(system, path, partPieces)
			return err
		})
	}
	err := group.Wait()
	const firstEvents, sizeBytes = 2, 8
	if err == nil && sion.Recognises(samples[firstEvents][sizeBytes:]) {
		var rankMap, events []byte
		if rankMap, err = sample(system, stem+otf2.RankMapExtension, partPieces); err == nil {
			events, err = sampleTasks(system, paths[firstEvents])
		}
		samples = slices.Concat(samples, [][]byte{rankMap, events})
	}
	return formatHash(xxhash.Sum64(slices.Concat(samples...))), err
}

// sampleTasks returns the first events of a SION container's first tasks, as its start and its end hold only sizes.
func sampleTasks(system files.System, path string) (data []byte, err error) {
	const tasks = 8
	file, err := system.Open(path)
	if err == nil {
		defer func() { _ = file.Close() }()
		var container *sion.Container
		if container, err = sion.Read(file); err == nil {
			data, err = container.Sample(file, tasks, pieceSize)
		}
	}
	if _, damaged := errors.AsType[*sion.Damage](err); err != nil && !damaged {
		return nil, fmt.Errorf("%s cannot be read: %w", path, files.Cause(err))
	}
	return data, nil
}

func formatHash(sum uint64) string { return fmt.Sprintf("%016x", sum) }

// unreadable are the lasting reasons for which a file of a damaged trace has no content.
var unreadable = []error{fs.ErrNotExist, fs.ErrPermission, syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.EISDIR}

// sample returns a file's size, and evenly spaced pieces that include its start and its end. A missing file counts as empty.
func sample(system files.System, path string, pieces int64) ([]byte, error) {
	size, err := sizeOf(system, path)
	data := binary.BigEndian.AppendUint64(nil, uint64(size))
	if err == nil && size > 0 {
		data, err = appendPieces(data, system, path, size, pieces)
	}
	if slices.ContainsFunc(unreadable, func(reason error) bool { return errors.Is(err, reason) }) {
		return make([]byte, 8), nil
	} else if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", path, files.Cause(err))
	}
	return data, nil
}

func appendPieces(data []byte, system files.System, path string, size, pieces int64) ([]byte, error) {
	file, err := system.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	piece := make([]byte, pieceSize)
	if size <= pieces*pieceSize {
		piece, pieces = make([]byte, size), 1
	}
	// Going backwards keeps a bucket from reading ahead.
	for i := pieces - 1; i >= 0; i-- {
		n, err := files.ReaderAt{File: file}.ReadAt(piece, (size-int64(len(piece)))*i/max(1, pieces-1))
		if err != nil && err != io.EOF { //nolint:errorlint // A wrapped one is a broken connection.
			return nil, err
		}
		data = append(data, piece[:n]...)
	}
	return data, nil
}

// sizeOf asks a bucket about one object, where Size would list the whole directory.
func sizeOf(system files.System, path string) (int64, error) {
	if b, ok := system.(*bucket); ok {
		return b.sizeOf(path)
	}
	return system.Size(path), nil
}

// Digest tells what ref holds now from anything else, without unpacking it. It is the fingerprint
// of an OTF2 archive, and a hash of a sample of any other file.
func (o *Opener) Digest(ctx context.Context, ref string) (string, error) {
	system, path, err := o.resolve(ctx, ref)
	if err != nil {
		return "", err
	}
	anchor, err := format.Find(system, path)
	if err == nil {
		return fingerprintOTF2(system, anchor)
	}
	packed, ok := errors.AsType[*format.Packed](err)
	if !ok {
		return "", err
	}
	if packed.Format == nil || packed.Format.Confirms == nil {
		data, err := sample(system, packed.Path, packedPieces)
		return formatHash(xxhash.Sum64(data)), err
	}
	members, err := packed.Members(ctx, system)
	hash := xxhash.New()
	for i := 0; i < len(members) && err == nil; i++ {
		var data []byte
		data, err = sample(system, members[i], max(partPieces, packedPieces/int64(len(members))))
		_, _ = hash.Write(data)
	}
	return formatHash(hash.Sum64()), err
}

// Identify returns what a trace's definitions know of its identity.
func Identify(tr trace.Trace) job.Identity {
	return job.Identity{Fingerprint: tr.Definitions().Fingerprint, Ranks: len(tr.Definitions().Processes)}
}

// ReadIdentity is Identify with what only reading all the events can tell.
func ReadIdentity(tr trace.Trace) (job.Identity, error) {
	id, reader, batch := Identify(tr), tr.NewReader(), make([]trace.Event, 512)
	defer func() { _ = reader.Close() }()
	for rank, process := range tr.Definitions().Processes {
		for stream := range process.Threads + process.Auxiliary {
			err := reader.Open(trace.Rank(rank), stream)
			for n := -1; n != 0 && err == nil; {
				if n, err = reader.Read(batch); n > 0 && stream == 0 {
					id.End = max(id.End, int64(batch[n-1].Time))
				}
			}
			if err != nil {
				return id, err
			}
			id.Events += reader.Tally().Records
		}
	}
	return id, nil
}
