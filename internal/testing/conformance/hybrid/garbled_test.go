package hybrid

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
)

// Records in any order, as a damaged trace has them, must give sane figures that do not depend on the split.
func TestGarbledTeams(t *testing.T) {
	words := strings.Fields("fork join begin=0,1 begin=0,1,2 begin=1,2 begin=1 end end +par -par +ibar -ibar +ibar -ibar +bar -bar +crit -crit " +
		"+omp_set_lock -omp_set_lock get=0,0 get=0,1 free=0,0 free=0,1 +task -task +f -f +MPI_Init -MPI_Init +MPI_Finalize -MPI_Finalize")
	random, ranks := rand.New(rand.NewPCG(1, 2)), make([][]string, 200)
	const length = 100
	for rank := range ranks {
		for range 3 {
			var script strings.Builder
			for now := range random.IntN(length) {
				fmt.Fprintf(&script, "%d %s ", now, words[random.IntN(len(words))])
			}
			ranks[rank] = append(ranks[rank], script.String())
		}
	}
	path := write(t, ranks...)
	o := run(t, job.Request{Trace: path, Shards: 1})
	for id, values := range o.cells {
		for at, value := range values {
			if value <= 0 || value > length {
				t.Errorf("%s is %v at %s", id.Name(), value, at)
			}
		}
	}
	for name, total := range o.Totals {
		if total < 0 || math.IsNaN(total) || math.IsInf(total, 0) {
			t.Errorf("%s is %v", name, total)
		}
	}
	if len(o.cells[metric.WaitImplicitBarrier]) == 0 || o.blind() == 0 {
		t.Error("the scripts reach no barrier, or all of them was analysed")
	}
	if !reflect.DeepEqual(run(t, job.Request{Trace: path, Shards: 7}).cells, o.cells) {
		t.Error("seven shards give other cells")
	}
}
