package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/scratch"
	"longpole/internal/testing/rig"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

const (
	// silence is the lease and the workers' timeout. It is short, so that a run does not take hours.
	silence = 2 * time.Second
	// roundTime is how long a round's jobs may take before they count as stuck.
	roundTime = 4 * time.Minute
	// A round has fewer faults than a job may lose coordinators.
	jobsPerRound, faultsPerRound = 2, 8
	// A service mostly waits for timeouts, so a long run has several side by side.
	faultsPerSite, mostSites = 125, 8
	diskSize                 = 128 << 20
)

// faultOptions is what the sites of a fault run share.
type faultOptions struct {
	faults, sites, serverCount int
	events                     int64
	seed                       uint64
	natsProgram                string
	inJetStream, serve         bool

	traceRoot string
	samples   []sample
	score     *score
	// calibrating lets the sites take turns at their busiest time, in which a starved coordinator would lose its lease.
	calibrating sync.Mutex
}

// faultRun is a service that is disturbed while it works.
type faultRun struct {
	*site
	*faultOptions

	servers, coordinators, workers []*rig.Process
	conn                           *nats.Conn
	// disk is that of the store, under --serve.
	disk       *rig.Disk
	scratchDir string
	ledger     *ledger
	stages     *stageWatch
	// anyStage is set after a round in which no stage was due for a fault, as some run seldom.
	anyStage bool
	// down holds the victims that healing has yet to start or wake.
	down    sync.Map
	healing errgroup.Group
}

func faultsCommand() *cobra.Command {
	o := &faultOptions{score: newScore()}
	cmd := serviceCommand(&cobra.Command{
		Use:   "faults",
		Short: "Kill and pause a service's processes while it works, and check every job",
		Long: "Run NATS, two coordinators and three workers as processes, and disturb them inside each stage of their jobs.\n" +
			"The exit status is 1 unless every accepted job ends once, with the result of an undisturbed run,\n" +
			"is still there after all processes were killed unless it was removed, and leaves no intermediate data.",
		Example: "  go run ./loadtest faults --faults 1000 --seed 1\n  go run ./loadtest faults --servers 1 --jetstream\n  go run ./loadtest faults --serve",
	}, o.runSites)
	flags := cmd.Flags()
	flags.IntVar(&o.faults, "faults", 200, "number of faults")
	flags.IntVar(&o.sites, "sites", 0, "services that run side by side and share the faults (default: one for 125 faults, up to 8)")
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the traces, and of the faults' order, victims and lengths")
	flags.IntVar(&o.serverCount, "servers", 3, "number of NATS servers, 1 or 3")
	flags.Int64Var(&o.events, "events", 10_000, "events in each of the larger traces")
	flags.StringVar(&o.natsProgram, "nats-server", "", "NATS server to run (default: build the version in go.mod)")
	flags.BoolVar(&o.inJetStream, "jetstream", false, "keep intermediate data in JetStream instead of a directory")
	flags.BoolVar(&o.serve, "serve", false, "run serve in place of NATS and the coordinators, on a small disk that is also filled")
	return cmd
}

func (o *faultOptions) runSites(ctx context.Context, whole *site) (err error) {
	if o.serverCount != 1 && o.serverCount != 3 {
		return errors.New("--servers must be 1 or 3")
	}
	if o.faults < 0 || o.sites < 0 {
		return errors.New("--faults and --sites cannot be negative")
	}
	if !o.serve {
		if o.natsProgram, err = buildUnless(o.natsProgram, "github.com/nats-io/nats-server/v2", filepath.Join(whole.Dir, "nats-server")); err != nil {
			return err
		}
	}
	began, sites := time.Now(), cmp.Or(o.sites, min(mostSites, 1+(o.faults-1)/faultsPerSite))
	o.traceRoot = whole.traces()
	if err := os.Mkdir(o.traceRoot, 0o750); err != nil {
		return err
	}
	if o.samples, err = faultSamples(o.traceRoot, sim.Size{Ranks: 16, Events: o.events, Seed: o.seed}); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for number := range sites {
		name := fmt.Sprint("site-", number)
		f := &faultRun{faultOptions: o, site: &site{
			Rig: rig.New(filepath.Join(whole.Dir, name), whole.longpole),
			log: log.New(whole.log.Writer(), name+" ", whole.log.Flags()|log.Lmsgprefix),
		}}
		group.Go(func() error {
			if err := f.run(ctx, rand.New(rand.NewPCG(o.seed, uint64(number))), (o.faults+number)/sites); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = io.WriteString(whole.out, o.score.report(o.faults, time.Since(began)))
	return err
}

func (f *faultRun) run(ctx context.Context, random *rand.Rand, count int) (err error) {
	defer f.Close()
	defer func() { err = errors.Join(err, f.healing.Wait()) }()
	if err := os.Mkdir(f.Dir, 0o750); err != nil {
		return err
	}
	if err := bounded(ctx, f.start); err != nil {
		return err
	}
	defer f.conn.Close()
	if f.stages, err = watchStages(f.conn); err != nil {
		return err
	}
	f.ledger = newLedger(f)
	f.calibrating.Lock()
	err = bounded(ctx, f.ledger.calibrate)
	f.calibrating.Unlock()
	if err != nil {
		return err
	}
	f.stages.catchUp(func(run *stageRun) { f.score.add(run.stage, killInside, 0) })
	deck := f.shuffled(random, true)
	for done := 0; done < count; {
		if len(deck) < faultsPerRound {
			deck = append(deck, f.shuffled(random, false)...)
		}
		var used int
		err := bounded(ctx, func(ctx context.Context) (err error) {
			used, err = f.round(ctx, random, deck[:min(faultsPerRound, count-done)])
			return err
		})
		if err != nil {
			return fmt.Errorf("after %s: %w", text.Plural(done+used, "fault"), err)
		}
		deck, done, f.anyStage = deck[used:], done+used, used == 0
	}
	return bounded(ctx, f.audit)
}

func bounded(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, roundTime)
	defer cancel()
	return do(ctx)
}

// addCluster starts NATS, and adds two coordinators.
func (f *faultRun) addCluster(ctx context.Context, flags []string) (err error) {
	if f.servers, err = f.StartNATS(ctx, f.natsProgram, f.serverCount, ""); err != nil {
		return err
	}
	for range 2 {
		p, err := f.Role("coordinator", append(flags, "--replicas", strconv.Itoa(f.serverCount), "--lease", silence.String())...)
		if err != nil {
			return err
		}
		f.coordinators = append(f.coordinators, p)
	}
	return nil
}

// addServe adds one process that is both NATS and the coordinator.
func (f *faultRun) addServe(ctx context.Context, flags []string) (err error) {
	if f.disk, err = f.StoreOnSmallDisk(ctx, diskSize); err != nil {
		return err
	}
	p, err := f.Role("serve", append(flags, "--workers", "0")...)
	f.coordinators = []*rig.Process{p}
	return err
}

func (f *faultRun) start(ctx context.Context) (err error) {
	add, scratchParent := f.addCluster, f.Dir
	if f.serve {
		add, scratchParent = f.addServe, f.Store()
	}
	place := scratch.JetStream
	if !f.inJetStream {
		f.scratchDir = filepath.Join(scratchParent, "scratch")
		place = f.scratchDir
	}
	if err := add(ctx, []string{"--trace-root", f.traceRoot, "--scratch", place, "--worker-timeout", silence.String(), "--memory", "1GiB"}); err != nil {
		return err
	}
	for range 3 {
		p, err := f.Role("worker", "--workers", "1", "--memory", "512MiB")
		if err != nil {
			return err
		}
		f.workers = append(f.workers, p)
	}
	if err := start(f.Processes()...); err != nil {
		return err
	}
	f.conn, err = f.Connect(nats.CustomInboxPrefix(bus.Inbox(owner)), nats.RetryOnFailedConnect(true))
	return err
}

func start(processes ...*rig.Process) error {
	for _, p := range processes {
		if err := p.Start(); err != nil {
			return err
		}
	}
	return nil
}

// leader waits for a coordinator to lead.
func (f *faultRun) leader(ctx context.Context) (*rig.Process, error) {
	var at int
	err := rig.Await(ctx, "a coordinator to lead", func() bool {
		at = slices.IndexFunc(f.coordinators, func(p *rig.Process) bool { return !f.isDown(p) && p.Ready() })
		return at >= 0
	})
	return f.coordinators[max(at, 0)], err
}

// round submits a few jobs, and deals out faults for as long as one is unfinished. It returns how many have hit.
func (f *faultRun) round(ctx context.Context, random *rand.Rand, faults []fault) (used int, err error) {
	working, finished := context.WithCancel(ctx)
	defer finished()
	jobs, outcome := f.ledger.draw(random, jobsPerRound), make(chan error, 1)
	go func() { outcome <- f.ledger.see(ctx, jobs, finished) }()
	for _, next := range faults {
		hit, err := f.inject(ctx, working, random, next)
		if err != nil {
			return used, errors.Join(err, f.checkRunning())
		} else if !hit {
			break
		}
		used++
	}
	return used, errors.Join(<-outcome, f.checkRunning())
}

func (f *faultRun) checkRunning() error {
	for _, p := range f.Processes() {
		if !f.isDown(p) && !p.Running() {
			return fmt.Errorf("%s has ended by itself:\n%s", p.Name, p.LastWords())
		}
	}
	return nil
}

// audit kills everything, and then wants all jobs back and nothing else.
func (f *faultRun) audit(ctx context.Context) error {
	if err := f.healing.Wait(); err != nil {
		return err
	}
	if err := f.AwaitClean(ctx, f.conn, f.scratchDir); err != nil {
		return err
	}
	f.score.change(func() { f.ledger.addTo(f.score) })
	f.Kill()
	if err := start(f.Processes()...); err != nil {
		return err
	}
	return f.ledger.audit(ctx)
}
