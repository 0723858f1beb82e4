package otf2

import (
	"errors"
	"io"
)

// RankMapExtension ends the name of the file that says which task of which SION container has each location.
const RankMapExtension = ".srm"

// The types of record in a rank map. They have no length, only compressed integers.
const (
	rankMapSizes    = 10
	rankMapTask     = 11
	rankMapLocation = 12
)

// readRankMap returns as much as can be read. A killed run has no map, and the containers hold the same facts.
func (s *containers) readRankMap() (places table[place], _ error) {
	f := chunkFile{system: s.system}
	defer f.close()
	var (
		at     place
		fields [4]uint64
	)
	err := f.open(s.name+RankMapExtension, minChunkSize, false)
	for err == nil {
		var kind byte
		if kind, err = f.nextKind(); err != nil {
			break
		}
		switch f.pos++; kind {
		case rankMapSizes:
			err = f.integers(kind, fields[:3])
		case rankMapTask:
			err = f.integers(kind, fields[:4])
			at = place{uint32(fields[1]), uint32(fields[2])}
		case rankMapLocation:
			if err = f.integers(kind, fields[:1]); err == nil {
				places = append(places, row[place]{fields[0], at})
			}
		default:
			err = f.malformed(kind)
		}
	}
	if !errors.Is(err, io.EOF) && asFault(err) == nil {
		return nil, err
	}
	places.seal()
	return places, nil
}

// integers consumes the compressed fields of a record that has no length.
func (f *chunkFile) integers(kind byte, fields []uint64) error {
	for i := range fields {
		if err := f.need(1); err != nil {
			return err
		}
		size := 1 + int(f.buf[f.pos])
		if size > 1+8 {
			return f.malformed(kind)
		}
		if err := f.need(size); err != nil {
			return err
		}
		field := f.take(0, size)
		fields[i] = field.c64()
	}
	return nil
}
