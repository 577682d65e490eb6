package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"flarestack/bench/server"
)

var (
	flarestackName = server.Flarestack{}.Name()
	pyroscopeName  = server.Pyroscope{}.Name()
	parcaName      = server.Parca{}.Name()
)

// About what S3 takes to begin an answer.
const bucketDelay = 30 * time.Millisecond

// side is a server within one scenario.
type side struct {
	*server.Server
	result
}

func (s *side) statePath() string { return filepath.Join(s.Dir, stateFile) }
func (s *side) save() error       { return writeJSON(s.statePath(), s.result) }

// side reads what the server has done so far in the named scenario.
func (o *options) side(scenario string, product server.Product, binary string) (*side, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	s := &side{Server: &server.Server{Product: product, Binary: binary, Dir: filepath.Join(o.dir, scenario, product.Name())}}
	return s, readJSON(s.statePath(), &s.result)
}

// sides returns the servers that take part in the scenario.
func (o *options) sides(sc scenario, discard bool) ([]*side, error) {
	products := []server.Product{server.Flarestack{}}
	switch {
	case sc.roles:
		products[0] = server.Roles{}
	case sc.peer == pyroscopeName:
		products = append(products, server.Pyroscope{Level: sc.peerLevel})
	case sc.peer == parcaName:
		products = append(products, server.Parca{})
	}
	binaries := map[string]string{flarestackName: o.flarestack, pyroscopeName: o.pyroscope, parcaName: o.parca}
	var sides []*side
	for _, product := range products {
		if binaries[product.Name()] == "" {
			continue
		}
		next, err := o.side(sc.name, product, binaries[product.Name()])
		if err != nil {
			return nil, err
		}
		// What starts from a copy does not resume.
		if discard || sc.copyOf != "" && !next.Checked {
			next.result = result{}
			if err := os.RemoveAll(next.Dir); err != nil {
				return nil, err
			}
		}
		sides = append(sides, next)
	}
	return sides, nil
}

// prepare gives the side its remote bucket and its copy, if the scenario has them. Call close in
// any case.
func (o *options) prepare(ctx context.Context, sc scenario, s *side) error {
	var origin *side
	var err error
	if sc.copyOf != "" && !s.Checked {
		if origin, err = o.side(sc.copyOf, s.Product, s.Binary); err != nil {
			return err
		}
		if !origin.Checked {
			return fmt.Errorf("the scenario %s has not been loaded", sc.copyOf)
		}
	}
	if sc.remote {
		if s.Remote, err = server.OpenRemote(ctx, o.minio, filepath.Join(s.Dir, "minio"), bucketDelay); err != nil {
			return err
		}
	}
	if origin == nil {
		return nil
	}
	progress("%s: copying %s's %s", sc.name, s.Name(), sc.copyOf)
	if err := s.CopyFrom(ctx, origin.Server); err != nil || !sc.onlyQueries() {
		return err
	}
	// Each timed answer is checked, which covers the copy.
	s.result = result{Requests: origin.Requests, Profiles: origin.Profiles, InputBytes: origin.InputBytes, Checked: true}
	return s.save()
}

func (s *side) close() {
	if s.Remote != nil {
		s.Remote.Close()
	}
}
