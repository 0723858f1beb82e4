package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// Process is a program that can be stopped and started again. Its output, from all its lives, is kept.
type Process struct {
	Name string
	// Args holds the program and its arguments, and Env what is added to the environment.
	Args, Env []string
	// URL is that of its HTTP server, if it has one.
	URL string

	dir    string
	mutex  sync.Mutex
	cmd    *exec.Cmd
	exited chan struct{}
	// read is how much of the log Count has read, and counts how often each message stood there.
	read   int64
	counts map[string]int
}

func (p *Process) logPath() string    { return filepath.Join(p.dir, p.Name+".log") }
func (p *Process) outputPath() string { return filepath.Join(p.dir, p.Name+".out") }

// Start starts the program unless it is running.
func (p *Process) Start() error {
	if p.Running() {
		return nil
	}
	log, err := os.OpenFile(p.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	output, err := os.Create(p.outputPath())
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	cmd, exited := exec.Command(p.Args[0], p.Args[1:]...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = append(Environment(), p.Env...), output, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	go func() { _ = cmd.Wait(); close(exited) }()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.cmd, p.exited = cmd, exited
	return nil
}

// Environment is this process's, without what would point a program to a service of the user's.
func Environment() (kept []string) {
	for _, setting := range os.Environ() {
		if !strings.HasPrefix(setting, "LONGPOLE_") && !strings.HasPrefix(setting, "NATS_") {
			kept = append(kept, setting)
		}
	}
	return kept
}

func (p *Process) life() (*exec.Cmd, <-chan struct{}) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.cmd, p.exited
}

// PID is that of the process's latest life, which must have begun.
func (p *Process) PID() int {
	cmd, _ := p.life()
	return cmd.Process.Pid
}

// Running is also true of a process that is paused.
func (p *Process) Running() bool {
	cmd, exited := p.life()
	select {
	case <-exited:
		return false
	default:
		return cmd != nil
	}
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if cmd, _ := p.life(); cmd != nil {
		_ = cmd.Process.Signal(signal)
	}
}

// Kill returns once the process is gone.
func (p *Process) Kill() {
	if cmd, exited := p.life(); cmd != nil {
		_ = cmd.Process.Kill()
		<-exited
	}
}

// Stop sends SIGTERM, and returns an error unless the process then ends with status 0.
func (p *Process) Stop(ctx context.Context) error {
	p.Signal(syscall.SIGTERM)
	state, err := p.Wait(ctx)
	if err == nil && !state.Success() {
		err = fmt.Errorf("after SIGTERM, %s ended with %s", p.Name, state)
	}
	return err
}

// Wait returns how the process has ended.
func (p *Process) Wait(ctx context.Context) (*os.ProcessState, error) {
	cmd, exited := p.life()
	select {
	case <-exited:
		return cmd.ProcessState, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%s has not ended: %w", p.Name, context.Cause(ctx))
	}
}

// Log is what the process has written to standard error.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath()) // There is none before the first start.
	return string(text)
}

// Output is what the process has written to standard output since it was last started.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.outputPath()) // There is none before the first start.
	return string(text)
}

// Count returns how many lines of a JSON log have this message. It reads only what is new.
func (p *Process) Count(message string) int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	log, err := os.Open(p.logPath())
	if err != nil {
		return 0
	}
	defer func() { _ = log.Close() }()
	var fresh bytes.Buffer
	if _, err := log.Seek(p.read, 0); err == nil {
		_, _ = fresh.ReadFrom(log) // The rest is read next time.
	}
	for line := range strings.Lines(fresh.String()) {
		if strings.HasSuffix(line, "\n") {
			_, rest, _ := strings.Cut(line, `"msg":"`)
			said, _, _ := strings.Cut(rest, `"`)
			p.counts[said]++
			p.read += int64(len(line))
		}
	}
	return p.counts[message]
}
