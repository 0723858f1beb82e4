package pipeline

import (
	"bytes"
	"encoding/gob"
	"reflect"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Orders and answers travel as gob, which keeps names that are not UTF-8. Each is a whole stream: the
// descriptions of its types, and then its value. Writing and compiling those descriptions takes many times
// longer than a small value, so encoders and decoders that have been through them are used again.
// That is right only for types without interfaces, whose descriptions do not depend on the value.

type encoder struct {
	*gob.Encoder
	out bytes.Buffer
	// types is what it sent before its first value.
	types []byte
}

// encoders has a *sync.Pool for each reflect.Type.
var encoders sync.Map

func encode(value any) ([]byte, error) {
	entry, known := encoders.Load(reflect.TypeOf(value))
	if !known {
		entry, _ = encoders.LoadOrStore(reflect.TypeOf(value), new(sync.Pool))
	}
	pool := entry.(*sync.Pool) //nolint:forcetypeassert // The map holds nothing else.
	e, used := pool.Get().(*encoder)
	if !used {
		e = new(encoder)
		e.Encoder = gob.NewEncoder(&e.out)
	}
	e.out.Reset()
	if err := e.Encode(value); err != nil {
		return nil, err
	}
	encoded := slices.Concat(e.types, e.out.Bytes())
	if !used {
		e.types = slices.Clone(encoded[:lastMessage(encoded)])
	}
	if len(encoded) <= mostPooledBytes {
		pool.Put(e)
	}
	return encoded, nil
}

// mostPooledBytes keeps the buffers of large values, for which the descriptions do not matter, from lingering.
const mostPooledBytes = 256 << 10

type decoder struct {
	*gob.Decoder
	in bytes.Reader
}

// decoders is keyed by the descriptions. Each process numbers its types in its own way, so there is no end to them.
var decoders, _ = lru.New[string, *sync.Pool](512) // It fails only for a size below 1.

func decode(encoded []byte, into any) error {
	value := lastMessage(encoded)
	types := string(encoded[:value])
	pool, known := decoders.Get(types)
	if !known {
		pool = new(sync.Pool)
		decoders.Add(types, pool)
	}
	d, used := pool.Get().(*decoder)
	if !used {
		d, value = new(decoder), 0
		d.Decoder = gob.NewDecoder(&d.in)
	}
	d.in.Reset(encoded[value:])
	err := d.Decode(into)
	if err == nil && len(encoded) <= mostPooledBytes {
		pool.Put(d)
	}
	return err
}

// lastMessage finds the start of a gob stream's last message, or of the first that is cut short. Each message
// follows its length: a byte below 128, or else the negated count of the big-endian bytes that have it.
func lastMessage(stream []byte) (start int) {
	for start < len(stream) {
		length, rest := uint64(stream[start]), stream[start+1:]
		if length >= 128 {
			digits := rest[:min(int(-stream[start]), len(rest))]
			length, rest = 0, rest[len(digits):]
			for _, digit := range digits {
				length = length<<8 | uint64(digit)
			}
		}
		if length >= uint64(len(rest)) {
			break
		}
		start = len(stream) - len(rest) + int(length)
	}
	return start
}
