package paraver_test

import (
	"slices"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/format/split/splittest"
	"longpole/internal/trace"
)

func TestBytesOfFiles(t *testing.T) {
	const fwrite, read4, fopen, writeAtAll = "40000004:4", "40000004:1", "40000004:12", "50000005:150"
	whole, err := otf2write.Load(read(t, file(50,
		"11 0:10:12", "21 0:"+fwrite+":40000010:3:40000011:800", "11 10:20:12", "21 10:40000004:0:"+read4+":40000011:4",
		"11 20:30:12", "21 20:40000004:0:"+fopen, "21 30:40000004:0",
		"11 40:50:12", "21 40:"+writeAtAll+":50000110:64", "21 50:50000005:0:50000110:0")))
	splittest.Must(t, err)
	var got [][3]int64
	for _, e := range whole.Events[0][0] {
		if read, written := e.FileBytes(); e.UsesFile() {
			got = append(got, [3]int64{int64(e.Time), read, written})
		} else if region := whole.Region(e.Region); e.Time == 40 && e.Kind == trace.Enter && !region.Traits.Has(trace.SharesFile) {
			t.Errorf("%+v is no collective call on a file", region)
		}
	}
	if want := [][3]int64{{0, 0, 800}, {10, 4, 0}, {40, 0, 64}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
