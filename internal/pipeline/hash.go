package pipeline

import (
	"encoding/binary"
	"math"
	"reflect"

	"github.com/cespare/xxhash/v2"
)

// hashOf hashes what encode would send of some values. Their encoding itself would not do, as it varies with the
// order of a map and with the types that the process has sent before.
func hashOf(values ...any) uint64 { return hashValues(reflect.ValueOf(values)) }

func hashValues(values ...reflect.Value) uint64 {
	digest := xxhash.New()
	for _, v := range values {
		hashInto(digest, v)
	}
	return digest.Sum64()
}

func hashInto(digest *xxhash.Digest, v reflect.Value) {
	var word uint64
	switch kind := v.Kind(); {
	case v.CanInt():
		word = uint64(v.Int())
	case v.CanUint():
		word = v.Uint()
	case v.CanFloat():
		word = math.Float64bits(v.Float())
	case kind == reflect.Bool && v.Bool():
		word = 1
	case kind == reflect.String:
		word = xxhash.Sum64String(v.String())
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		word = xxhash.Sum64(v.Bytes())
	case kind == reflect.Slice || kind == reflect.Array:
		for i := range v.Len() {
			hashInto(digest, v.Index(i))
		}
		word = uint64(v.Len())
	case kind == reflect.Map:
		for key, value := range v.Seq2() {
			word += hashValues(key, value)
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() {
				hashInto(digest, field)
			}
		}
	case (kind == reflect.Pointer || kind == reflect.Interface) && !v.IsNil():
		hashInto(digest, v.Elem())
		word = 1
	}
	var encoded [8]byte
	binary.LittleEndian.PutUint64(encoded[:], word)
	_, _ = digest.Write(encoded[:]) // It cannot fail.
}
