package pipeline

import (
	"bytes"
	"encoding/gob"
	"reflect"
	"strings"
	"testing"

	"longpole/internal/table"
)

func TestTheWireIsPlainGob(t *testing.T) {
	for _, length := range []int{0, 1, 200, 0, 70_000, mostPooledBytes, 3} {
		sent := answer[[]string]{Output: output{Blob: strings.Repeat("\xff", length), Sections: []table.Section{{Shard: -length}}}, Summary: make([]string, 1+length%7)}
		var fresh bytes.Buffer
		encoded, err := encode(&sent)
		if err != nil || gob.NewEncoder(&fresh).Encode(&sent) != nil || !bytes.Equal(encoded, fresh.Bytes()) {
			t.Fatalf("with a name of %d bytes, an encoder that was used before writes something else: %v", length, err)
		}
		for cut := range min(len(encoded), 500) {
			if decode(encoded[:cut], new(answer[[]string])) == nil {
				t.Fatalf("%d of %d bytes were taken for an answer", cut, len(encoded))
			}
		}
		for range 2 {
			var got answer[[]string]
			if err := decode(encoded, &got); err != nil || !reflect.DeepEqual(got, sent) {
				t.Fatalf("a name of %d bytes came back as one of %d: %v", length, len(got.Output.Blob), err)
			}
		}
	}
}

func TestNoStageSendsAnInterface(t *testing.T) {
	seen := map[reflect.Type]bool{}
	var check func(stage string, of reflect.Type)
	check = func(stage string, of reflect.Type) {
		if seen[of] {
			return
		}
		switch seen[of] = true; of.Kind() {
		case reflect.Interface:
			t.Errorf("%s sends a %v, which encode cannot", stage, of)
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			check(stage, of.Elem())
		case reflect.Struct:
			for field := range of.Fields() {
				if field.IsExported() {
					check(stage, field.Type)
				}
			}
		default:
		}
	}
	for _, stage := range stages {
		if run, runs := reflect.TypeOf(stage).Elem().FieldByName("run"); runs {
			check(stage.row().Name, run.Type.In(1))
			check(stage.row().Name, run.Type.Out(0))
		}
	}
}
