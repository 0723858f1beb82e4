package coordinator

import (
	"context"

	"longpole/internal/analysis/overview"
	"longpole/internal/result"
	"longpole/internal/stage"
)

func (r *run) layout() *result.Layout { return overview.Plan(r.facts, r.plan.ShardOf) }

// draw has the workers draw the overview.
func (r *run) draw(ctx context.Context) error {
	_, err := runStage(ctx, r, stage.Overview, r.layout().Grid)
	return err
}
