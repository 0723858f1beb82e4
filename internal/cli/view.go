package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/result/jobfile"
	"longpole/internal/service"
	"longpole/internal/service/api"
	"longpole/internal/view/viewer"
	"longpole/internal/view/web"
	"longpole/storage"
)

const maxPort = 65535

// viewRequest holds the flags of view.
type viewRequest struct {
	port   int
	source sourceDir
	limits resources
	// trace is where the trace of the job called analysis is now, or empty.
	trace, analysis string
}

func (a *app) viewCommand() *cobra.Command {
	var r viewRequest
	cmd := &cobra.Command{
		Use:   "view [JOB|TRACE]",
		Short: "Look at a run in a browser: findings, timeline, call tree and what-ifs",
		Long: `Print the address of a job's pages, and serve them until Ctrl-C.

A TRACE is analysed first. JOB may be a job file. With neither, the address is that of the
list of jobs. Only this machine can reach the pages, and only with the token in the address.
From another machine, forward the port: ssh -L PORT:127.0.0.1:PORT HOST`,
		Example: `  longpole view last --source ~/solver
  longpole view scorep-run
  longpole view run.longpole --port 8123`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeJobs(1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if r.trace != "" && len(args) == 0 {
				return errors.New("--trace needs the JOB whose trace it is")
			}
			return nil
		},
		RunE: action(func(ctx context.Context, args []string) error { return a.view(ctx, strings.Join(args, ""), r) }),
	}
	cmd.Flags().SortFlags = false
	r.source.addFlag(cmd)
	addTraceFlag(cmd, &r.trace)
	cmd.Flags().Var(value(&r.port, countUpTo(maxPort)), "port", "listen on port `N` (default: any that is free)")
	r.limits.addFlags(cmd)
	return cmd
}

// sourceDir is the flag that names the traced program's source.
type sourceDir string

func (s *sourceDir) addFlag(cmd *cobra.Command) {
	cmd.Flags().Var(value((*string)(s), parseName), "source", "show the traced program's source files under `DIR`")
	completeDirectory(cmd, "source")
}

// open returns nil if no directory was named.
func (s sourceDir) open() (*os.Root, error) {
	if s == "" {
		return nil, nil
	}
	root, err := os.OpenRoot(string(s))
	if err != nil {
		return nil, fmt.Errorf("cannot show the source: %w", err)
	}
	return root, nil
}

// pagesOf shows each user of a service that user's jobs.
func (s sourceDir) pagesOf(svc *service.Service) (http.Handler, error) {
	files, err := s.open()
	return web.New(web.Options{Source: files, Backend: func(r *http.Request) web.Backend { return web.Served(svc, api.Principal(r)) }}), err
}

func (a *app) view(ctx context.Context, ref string, r viewRequest) (err error) {
	files, err := r.source.open()
	if err != nil {
		return err
	}
	if r.trace, err = movedTrace(ctx, r.trace); err != nil {
		return err
	}
	if isJobFile(ref) {
		file, err := jobfile.Open(ref)
		if err != nil {
			return err
		}
		r.analysis = file.Summary.Job
		return errors.Join(a.servePages(ctx, r, file, files, "/jobs/"+file.Summary.Job), file.Close())
	}
	page := "/"
	if ref != "" {
		id, err := a.jobToView(ctx, ref, r.limits)
		if err != nil {
			return err
		}
		page = "/jobs/" + id
		if r.trace != "" {
			analysis, err := a.load(ctx, id, findAnalysis)
			if err != nil {
				return err
			}
			r.analysis = analysis.Job
		}
	}
	if client, err := a.connect(); err != nil {
		return err
	} else if client != nil {
		return a.pointToService(ctx, client, page, r)
	}
	return a.servePages(ctx, r, nil, files, page)
}

// isJobFile tells a job file from a trace, as either may be named by a path.
func isJobFile(ref string) bool {
	if strings.HasSuffix(ref, jobfile.Extension) {
		return true
	}
	if !jobfile.Is(ref) {
		return false
	}
	file, err := jobfile.Open(ref)
	return err == nil && file.Close() == nil
}

// jobToView finds the job that ref names, or else analyses the trace that it names.
func (a *app) jobToView(ctx context.Context, ref string, limits resources) (string, error) {
	_, missing := os.Stat(ref)
	if missing != nil && job.CheckID(ref) == nil || a.isName(ctx, ref) {
		var id string
		err := a.withLibrary(ctx, func(jobs library) (err error) {
			id, err = jobs.Find(ref)
			return err
		})
		return id, err
	}
	trace, err := traceRef(ctx, ref)
	if err != nil {
		return "", err
	}
	summary, err := a.run(ctx, limits, job.NewRequest(trace))
	if err != nil {
		return "", err
	}
	if warn(summary); summary.Job == "" {
		return "", errors.New("only a stored job can be shown; name another store with --store")
	}
	return summary.Job, nil
}

// pointToService prints the address of a page that a running service has already.
func (a *app) pointToService(ctx context.Context, client *api.Client, page string, r viewRequest) error {
	if _, err := client.Describe(ctx); err != nil {
		return err
	}
	if r.trace != "" {
		return fmt.Errorf("a service shows job %s, and its pages cannot read your trace: run 'longpole export %[1]s -o run.longpole', and view that file with --trace", r.analysis)
	}
	if r.source != "" || r.port != 0 {
		notify("a service shows these jobs, so --source and --port do nothing here")
	}
	return printText(ctx, a.servicePage(client, page)+"\n")
}

// servicePage is the address of a page of a service, with the token if that is the store's own.
func (a *app) servicePage(client *api.Client, page string) string {
	address := strings.TrimSuffix(client.URL(), "/") + page
	if served := storage.Served(a.store); a.server == "" && served != nil {
		address += "?token=" + url.QueryEscape(served.Token)
	}
	return address
}

func (a *app) newViewer(ctx context.Context, limits resources, file *jobfile.File) (*viewer.Viewer, error) {
	v, err := viewer.New(ctx, local.Options{
		Store: a.store, Scratch: limits.scratch, Workers: limits.workers, Memory: limits.memory,
		Log: a.logger(zap.PanicLevel), Notify: notify,
	}, file)
	if err == nil {
		v.Locate = traceRef
	}
	return v, err
}

func (a *app) servePages(ctx context.Context, r viewRequest, file *jobfile.File, files *os.Root, page string) (err error) {
	v, err := a.newViewer(ctx, r.limits, file)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.Close()) }()
	v.FindTrace(r.analysis, r.trace)
	server, err := api.ListenForPages(r.port, v.Handler(files))
	if err != nil {
		return err
	}
	if err := printText(ctx, server.LoginURL(page)+"\n"); err != nil {
		return errors.Join(err, server.Close())
	}
	notify("open that address in a browser; Ctrl-C ends this\n" + tunnelHint(server))
	return server.Serve(ctx)
}

func tunnelHint(server *api.Server) string {
	port := server.URL()[strings.LastIndex(server.URL(), ":")+1:]
	return fmt.Sprintf("from another machine, first run: ssh -L %s:127.0.0.1:%[1]s THIS-HOST", port)
}
