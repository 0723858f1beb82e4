package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"longpole/internal/cluster/bus"
	"longpole/internal/record/journal"
	"longpole/internal/record/live"
	"longpole/internal/result"
)

// An audience is all that a running program's updates go to.
type audience struct {
	dir     string
	options live.Options
	viewers []func(*result.Update) error
	closers []func()
	// page is nil without --web.
	page *livePage
}

// catchingUp is how long record waits for the last windows before it turns to the whole trace.
const catchingUp = 5 * time.Second

// invite opens the page and the connection that the flags ask for.
func (a *app) invite(ctx context.Context, dir string, w *watching, terminal func(*result.Update) error) (*audience, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	all := &audience{dir: dir, options: live.Options{Name: filepath.Base(absolute), Window: w.every, Metrics: w.metrics, MetricsFile: w.metricsFile}}
	if w.nats.url != "" {
		err = all.addNATS(w, a.logger(zap.WarnLevel))
	}
	if err == nil && w.web {
		if all.page, err = serveLivePage(ctx, w.port); err == nil {
			all.viewers, all.closers = append(all.viewers, all.page.show), append(all.closers, all.page.close)
		}
	}
	if all.viewers = append(all.viewers, terminal); err != nil {
		all.close()
	}
	return all, err
}

func (all *audience) addNATS(w *watching, log *zap.Logger) error {
	owner, err := w.nats.owner(w.owner)
	if err != nil {
		return err
	}
	// What cannot be sent at once is out of date, so nothing is kept for later.
	conn, err := w.nats.connect(log, nats.ReconnectBufSize(-1))
	if err != nil {
		return err
	}
	publisher, failing := bus.NewLivePublisher(conn, owner, all.options.Name), false
	notify("publishing on " + publisher.Subject + ".>")
	all.closers = append(all.closers, conn.Close)
	all.viewers = append(all.viewers, func(u *result.Update) error {
		err := publisher.Publish(u)
		if err != nil && !failing {
			notify("cannot publish to NATS: " + err.Error())
		}
		failing = err != nil
		return nil
	})
	return nil
}

func (all *audience) close() {
	for _, closer := range all.closers {
		closer()
	}
}

func (all *audience) watch(ctx context.Context) error {
	follower, err := journal.Follow(all.dir)
	if err != nil {
		return err
	}
	return live.Watch(ctx, follower, all.options, func(u *result.Update) error {
		for _, viewer := range all.viewers {
			if err := viewer(u); err != nil {
				return err
			}
		}
		return nil
	})
}

// watchAlongside watches for record, whose program a failure here must not disturb. A nil audience does nothing.
func (all *audience) watchAlongside(ctx context.Context) (finish func()) {
	if all == nil {
		return func() {}
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		// To die here would lose the program's exit status and its trace.
		defer func() {
			if bug := recover(); bug != nil {
				notify(fmt.Sprintf("live results have stopped at a bug in longpole: %v\n%s", bug, debug.Stack()))
			}
		}()
		if err := all.watch(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, journal.ErrEmpty) {
			notify("live results have stopped: " + err.Error())
		}
	}()
	return func() {
		select {
		case <-done:
		case <-time.After(catchingUp):
			notify("the live results fell behind, and stop short of the end")
		}
		stop()
		<-done
	}
}
