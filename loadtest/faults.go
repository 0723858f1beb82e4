package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/scratch"
	"longpole/internal/testing/rig"
	"longpole/internal/text"
)

const (
	// silence is the lease and the workers' timeout. It is short, so that a run does not take hours.
	silence = 2 * time.Second
	// roundTime is how long a round's jobs may take before they count as stuck.
	roundTime                    = 4 * time.Minute
	jobsPerRound, faultsPerRound = 3, 3
	diskSize                     = 128 << 20
)

// faultRun is a service that is disturbed while it works.
type faultRun struct {
	*site
	count, serverCount int
	events             int64
	seed               uint64
	natsProgram        string
	inJetStream, serve bool

	servers, coordinators, workers []*rig.Process
	conn                           *nats.Conn
	// disk is that of the store, under --serve.
	disk       *rig.Disk
	scratchDir string
	ledger     *ledger
	// struck counts the faults of each kind that have hit.
	struck map[string]int
}

func faultsCommand() *cobra.Command {
	f := &faultRun{struck: map[string]int{}}
	cmd := serviceCommand(&cobra.Command{
		Use:   "faults",
		Short: "Kill and pause a service's processes while it works, and check every job",
		Long: "Run NATS, two coordinators and three workers as processes, and disturb them in the middle of jobs.\n" +
			"The exit status is 1 unless every accepted job ends once, with the result of an undisturbed run,\n" +
			"is still there after all processes were killed unless it was removed, and leaves no intermediate data.",
		Example: "  go run ./loadtest faults --faults 200 --seed 1\n  go run ./loadtest faults --servers 1 --jetstream\n  go run ./loadtest faults --serve",
	}, func(ctx context.Context, s *site) error { f.site = s; return f.run(ctx) })
	flags := cmd.Flags()
	flags.IntVar(&f.count, "faults", 200, "number of faults")
	flags.Uint64Var(&f.seed, "seed", 1, "seed of the traces, and of the faults' order, victims and lengths")
	flags.IntVar(&f.serverCount, "servers", 3, "number of NATS servers, 1 or 3")
	flags.Int64Var(&f.events, "events", 30_000, "events in each trace")
	flags.StringVar(&f.natsProgram, "nats-server", "", "NATS server to run (default: build the version in go.mod)")
	flags.BoolVar(&f.inJetStream, "jetstream", false, "keep intermediate data in JetStream instead of a directory")
	flags.BoolVar(&f.serve, "serve", false, "run serve in place of NATS and the coordinators, on a small disk that is also filled")
	return cmd
}

func (f *faultRun) run(ctx context.Context) (err error) {
	began := time.Now()
	if f.serverCount != 1 && f.serverCount != 3 {
		return errors.New("--servers must be 1 or 3")
	}
	if f.ledger, err = newLedger(f); err != nil {
		return err
	}
	if err := bounded(ctx, f.start); err != nil {
		return err
	}
	defer f.conn.Close()
	if err := bounded(ctx, f.ledger.calibrate); err != nil {
		return err
	}
	// The kinds come in shuffled decks, so that even a short run has each.
	var deck []fault
	for done, number := 0, uint64(0); done < f.count; number++ {
		random := rand.New(rand.NewPCG(f.seed, number))
		if len(deck) < faultsPerRound {
			kinds := f.kinds()
			random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
			deck = append(deck, kinds...)
		}
		var used int
		err := bounded(ctx, func(ctx context.Context) (err error) {
			used, err = f.round(ctx, random, deck[:min(faultsPerRound, f.count-done)])
			return err
		})
		if err != nil {
			return fmt.Errorf("after %s: %w", text.Plural(done+used, "fault"), err)
		}
		deck, done = deck[used:], done+used
	}
	if err := bounded(ctx, f.audit); err != nil {
		return err
	}
	return f.report(time.Since(began))
}

func bounded(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, roundTime)
	defer cancel()
	return do(ctx)
}

// addCluster starts NATS, and adds two coordinators.
func (f *faultRun) addCluster(ctx context.Context, flags []string) (err error) {
	if f.natsProgram, err = buildUnless(f.natsProgram, "github.com/nats-io/nats-server/v2", filepath.Join(f.Dir, "nats-server")); err != nil {
		return err
	}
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
	if err := add(ctx, []string{"--trace-root", f.traces(), "--scratch", place, "--worker-timeout", silence.String(), "--memory", "1GiB"}); err != nil {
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
		at = slices.IndexFunc(f.coordinators, (*rig.Process).Ready)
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
		if !p.Running() {
			return fmt.Errorf("%s has ended by itself:\n%s", p.Name, p.LastWords())
		}
	}
	return nil
}

// audit kills everything, and then wants all jobs back and nothing else.
func (f *faultRun) audit(ctx context.Context) error {
	if err := f.AwaitClean(ctx, f.conn, f.scratchDir); err != nil {
		return err
	}
	f.Kill()
	if err := start(f.Processes()...); err != nil {
		return err
	}
	return f.ledger.audit(ctx)
}

func (f *faultRun) report(took time.Duration) error {
	var out string
	for _, kind := range slices.Sorted(maps.Keys(f.struck)) {
		out += fmt.Sprintf("%5d  %s\n", f.struck[kind], kind)
	}
	_, err := fmt.Fprintf(f.out, "%s%s in %s. All %s ended once, with the result of an undisturbed run; %d had to start again, and %d stayed removed.\n",
		out, text.Plural(f.count, "fault"), took.Round(time.Second), text.Plural(len(f.ledger.ended), "job"), f.ledger.restarted(), f.ledger.removed)
	return err
}
