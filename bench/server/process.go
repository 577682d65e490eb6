package server

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	startTimeout = 5 * time.Minute
	stopTimeout  = 5 * time.Minute
)

// command is a program that serves HTTP on a loopback port.
type command struct {
	// Names its log, and its accounts.
	role      string
	binary    string
	arguments []string
	env       []string
	port      int
	// Answers 200 once it serves.
	readyPath string
}

// process is a command that has been started.
type process struct {
	command
	running *exec.Cmd
	exited  chan struct{}
	logPath string
}

func address(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func (c command) url() string { return "http://" + address(c.port) }

// start runs the command in dir.
func (c command) start(dir string) (*process, error) {
	p := &process{c, exec.Command(c.binary, c.arguments...), make(chan struct{}), filepath.Join(dir, c.role+".log")}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.running.Dir, p.running.Stdout, p.running.Stderr = dir, log, log
	p.running.Env = append(os.Environ(), c.env...)
	// A group of its own keeps Ctrl-C from the server until the requests in flight are answered.
	p.running.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := p.running.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.running.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) waitUntilReady(ctx context.Context, client *http.Client) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return p.poll(ctx, 20*time.Millisecond, func() (bool, error) {
		_, err := get(ctx, client, p.url()+p.readyPath)
		return err == nil, nil
	})
}

// poll calls done until it says so, fails, or the process exits.
func (p *process) poll(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for {
		if finished, err := done(); finished || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.exited:
			return fmt.Errorf("the process exited; see %s", p.logPath)
		case <-time.After(interval):
		}
	}
}

func (p *process) stop() {
	_ = p.running.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		_ = p.running.Process.Kill()
		<-p.exited
	}
}
