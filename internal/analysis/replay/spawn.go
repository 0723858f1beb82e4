package replay

import "longpole/internal/analysis"

// awaitSpawn lets a spawned rank start when its parent gets to the spawn, however early. Its
// first operation is that spawn, and no step has yet taken its clock to the measured start.
func (c *compiler) awaitSpawn(op *analysis.Op, need *dependency) {
	if c.spawned && need.code != 0 && op.Enter == c.view.run.First && need.ready <= op.Leave() {
		c.work -= c.view.run.First
	}
}
