package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sync/errgroup"

	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/scratch"
	"longpole/internal/service"
	"longpole/internal/service/api"
	"longpole/internal/source"
	"longpole/internal/source/s3"
)

const (
	// serviceRanks is how many ranks a service's budget allows for, as it cannot know its traces.
	serviceRanks = 1 << 16
	maxQueue     = 10_000_000
	maxReplicas  = 5
)

// jsonLogger is the log of a process that runs until it is stopped.
func (a *app) jsonLogger() *zap.Logger {
	format, level := zap.NewProductionEncoderConfig(), zap.InfoLevel
	format.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	if a.verbose {
		level = zap.DebugLevel
	}
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(os.Stderr), level))
}

// site holds the flags that all of a service's processes have.
type site struct {
	scratch string
	roots   []string
	s3      s3.Settings
	memory  int64
}

func (s *site) addFlags(cmd *cobra.Command, defaultScratch string) {
	flags := cmd.Flags()
	flags.Var(repeated(&s.roots, parsePlace), "trace-root", "let jobs name traces under `DIR` or s3://BUCKET/PREFIX (repeatable)")
	flags.Var(value(&s.scratch, parseScratch), "scratch",
		"keep intermediate data in `PLACE`: a shared directory, s3://BUCKET/PREFIX or jetstream (default: "+defaultScratch+")")
	flags.Var(value(&s.memory, parseMemory), "memory", "keep peak memory under `SIZE`, such as 2GiB (default: suits the machine)")
	flags.StringVar(&s.s3.Endpoint, "s3-endpoint", "", "use the S3 service at `URL` (default: $AWS_ENDPOINT_URL)")
	flags.StringVar(&s.s3.Region, "s3-region", "", "use the S3 region `NAME` (default: $AWS_REGION)")
	flags.Var(value(&s.s3.CA, parseName), "s3-ca", "also trust S3 if the certificates in `FILE` vouch for it (default: $AWS_CA_BUNDLE)")
	flags.BoolVar(&s.s3.InstanceRole, "s3-instance-role", false, "ask the machine's or the pod's identity service for S3 keys")
	completeDirectory(cmd, "trace-root")
	completeDirectory(cmd, "scratch")
}

// share divides the memory among up to so many tasks, and holds the process to it from now on.
func (s *site) share(tasks int) machine.Budget {
	budget := machine.Share(cmp.Or(s.memory, machine.DefaultMemory()), tasks, serviceRanks)
	budget.Enforce()
	runtime.SetDefaultGOMAXPROCS() // Requests and heartbeats must not wait for a task.
	return budget
}

// parsePlace makes a path absolute, as other processes are told of it.
func parsePlace(arg string) (string, error) {
	if _, err := parseName(arg); err != nil {
		return "", err
	}
	return source.Ref(arg)
}

func parseScratch(arg string) (string, error) {
	if arg == scratch.JetStream {
		return arg, nil
	}
	return parsePlace(arg)
}

// leading holds the flags of a process with a coordinator.
type leading struct {
	site
	config service.Config
	http   api.Options
	source sourceDir
}

func (l *leading) addFlags(cmd *cobra.Command, defaultScratch string) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(value(&l.http.Address, parseName), "listen", "serve HTTP at `HOST:PORT` (default: "+api.DefaultAddress+")")
	flags.Var(value(&l.http.TokensFile, parseName), "tokens", `let in the users of `+"`FILE`"+`, which has lines "USER TOKEN" or "USER TOKEN admin"`)
	flags.BoolVar(&l.http.Insecure, "insecure", false, "without tokens, let everyone in as an administrator, on any address")
	flags.Var(value(&l.http.TLSCert, parseName), "tls-cert", "serve TLS with the certificate in `FILE`")
	flags.Var(value(&l.http.TLSKey, parseName), "tls-key", "the `FILE` with that certificate's key")
	flags.Var(repeated(&l.http.Hosts, parseName), "allow-host", "answer HTTP requests for the host `NAME` (repeatable)")
	l.site.addFlags(cmd, defaultScratch)
	l.source.addFlag(cmd)
	flags.Var(value(&l.config.Jobs, countUpTo(maxWorkers)), "jobs", "run `N` large jobs at once, beside N small ones (default: 4)")
	flags.Var(value(&l.config.MaxQueue, countUpTo(maxQueue)), "max-queue", "refuse jobs while `N` wait (default: 10,000)")
	flags.Var(value(&l.http.MaxUpload, parseLimit), "max-upload", "refuse uploads above `SIZE` (default: 16GiB)")
	flags.Var(value(&l.config.MaxUnpacked, parseLimit), "max-unpacked", "refuse archives that hold more than `SIZE` (default: 256GiB)")
	flags.Var(value(&l.config.KeepUploads, parseLimit), "keep-uploads", "keep the newest uploads, up to `SIZE`, with their jobs (default: 16GiB)")
	flags.Var(value(&l.config.MaxAge, timeFrom(time.Second)), "max-age", "remove jobs `TIME` after they end, such as 30d (default: never)")
	flags.Var(value(&l.config.MaxSize, parseLimit), "max-size", "remove the oldest uploads, and then results, beyond `SIZE` (default: none)")
	flags.Var(value(&l.config.AckWait, timeFrom(time.Second)), "worker-timeout", "give a worker's tasks to another after `TIME` of silence (default: 15s)")
}

// listen makes the service and binds its HTTP server. Set config.Conn, config.Log and config.TaskMemory first.
func (a *app) listen(l *leading) (*service.Service, *api.Server, error) {
	store, err := filepath.Abs(a.store)
	if err != nil {
		return nil, nil, err
	}
	l.config.Store, l.config.Scratch, l.config.TraceRoots, l.config.S3 = store, l.scratch, l.roots, l.s3
	l.http.Token, l.http.Log = a.token, l.config.Log
	l.config.Release = build()
	svc := service.New(l.config)
	if l.http.UI, err = l.source.pagesOf(svc); err != nil {
		return nil, nil, err
	}
	server, err := api.Listen(svc, l.http)
	if err != nil {
		return nil, nil, err
	}
	l.config.Log.Info("listening", zap.String("url", server.URL()), zap.String("version", version()))
	return svc, server, nil
}

// together runs the parts of a process until ctx ends or one fails.
func together(ctx context.Context, parts ...func(context.Context) error) error {
	group, running := errgroup.WithContext(ctx)
	for _, part := range parts {
		group.Go(func() error { return part(running) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (a *app) coordinatorCommand() *cobra.Command {
	var (
		l      = leading{site: site{scratch: scratch.JetStream}}
		remote natsFlags
	)
	cmd := &cobra.Command{
		Use:   "coordinator",
		Short: "Take jobs from NATS and HTTP, and hand their tasks to workers",
		Long: `Take jobs from NATS and HTTP, hand their tasks to workers, and store the results.

It runs no tasks itself. While another coordinator leads, it waits.`,
		Example: `  longpole coordinator --nats nats://nats:4222 --store /var/lib/longpole --trace-root /scratch
  longpole coordinator --nats n1,n2,n3 --replicas 3 --listen 0.0.0.0:8080 --tokens users.txt`,
		Args:    arguments(),
		PreRunE: remote.require,
		RunE: action(func(ctx context.Context, _ []string) (err error) {
			l.config.Log = a.jsonLogger()
			if l.config.Conn, err = remote.attend(l.config.Log); err != nil {
				return err
			}
			defer l.config.Conn.Close()
			l.config.TaskMemory = l.share(cmp.Or(l.config.Jobs, service.DefaultJobs)).Task
			svc, server, err := a.listen(&l)
			if err != nil {
				return err
			}
			greet := func(ctx context.Context) error { return printText(ctx, "HTTP  "+server.LoginURL("/")+"\n") }
			return together(ctx, svc.Run, server.Serve, greet)
		}),
	}
	remote.addFlags(cmd)
	cmd.Flags().Var(value(&l.config.Replicas, countUpTo(maxReplicas)), "replicas", "keep each stream on `N` servers of a NATS cluster (default: 1)")
	cmd.Flags().Var(value(&l.config.Lease, timeFrom(time.Second)), "lease", "let another coordinator lead after `TIME` of silence (default: 15s)")
	l.addFlags(cmd, scratch.JetStream)
	return cmd
}
