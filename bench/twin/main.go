// Command twin is both sides of the rows release/...: it is built once with
// today's library and once with the release, so it uses only the release's API.
//
//	twin URL STATE   answers each line "WORK N" by doing that work N times
//	twin URL         serves the default tools over stdio
//
// The answer is the median nanoseconds of one piece of work. To "verify 1" it
// answers only if the store holds every update that was acknowledged.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
	_ "github.com/mcpstate/mcpstate/store/pgstore"
	_ "github.com/mcpstate/mcpstate/store/redisstore"
	_ "github.com/mcpstate/mcpstate/store/sqlitestore"
)

// A project has the same shape and rules as the state of the other rows.
type project struct {
	Name    string `json:"name" validate:"required"`
	Updates int    `json:"updates" validate:"min=0"`
	Tasks   []struct {
		ID       int      `json:"id" validate:"min=1"`
		Title    string   `json:"title" validate:"required,max=200"`
		Priority string   `json:"priority" validate:"oneof=high medium low"`
		Done     bool     `json:"done"`
		Tags     []string `json:"tags"`
	} `json:"tasks" validate:"dive"`
}

const (
	writers  = 64
	pageSize = 40
)

func main() {
	ctx, cancel := context.WithCancel(context.Background()) // like a tool call's
	err := run(ctx, os.Args[1], os.Args[2:])
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, state []string) error {
	t := &twin{url: url, serving: len(state) == 0}
	if !t.serving {
		if err := json.Unmarshal([]byte(state[0]), &t.options.Initial); err != nil {
			return err
		}
	}
	var err error
	if t.states, err = mcpstate.Open(ctx, url, &t.options); err != nil {
		return err
	}
	defer t.states.Close()
	if !t.serving {
		return t.answer(ctx)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "twin", Version: "1"}, nil)
	if _, err := gosdk.Register(server, t.states, nil); err != nil {
		return err
	}
	return server.Run(ctx, &mcp.StdioTransport{})
}

type twin struct {
	url     string
	serving bool
	options mcpstate.Options[project]
	states  *mcpstate.Manager[project]
	updates atomic.Int64
}

func (t *twin) answer(ctx context.Context) error {
	works := map[string]func() error{
		"update":      func() error { return t.update(ctx, 0) },
		"one-session": func() error { return t.crowd(ctx, 1) },
		"own-session": func() error { return t.crowd(ctx, writers) },
		"read":        func() error { return read(ctx, t.states) },
		"open":        func() error { return t.open(ctx) },
		"history":     func() error { return page(t.states.History(ctx, session(0), nil)) },
		"sessions":    func() error { return page(t.states.Sessions(ctx, nil)) },
		"verify":      func() error { return t.verify(ctx) },
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		var name string
		var n int
		if _, err := fmt.Sscan(lines.Text(), &name, &n); err != nil {
			return err
		}
		work, times := works[name], make([]time.Duration, n)
		for i := range times {
			start := time.Now()
			if err := work(); err != nil {
				return err
			}
			times[i] = time.Since(start)
		}
		slices.Sort(times)
		fmt.Println(times[n/2].Nanoseconds())
	}
	return lines.Err()
}

func session(n int) string { return fmt.Sprintf("s%02d", n) }

func (t *twin) update(ctx context.Context, n int) error {
	t.updates.Add(1)
	_, err := t.states.Update(ctx, session(n), func(p *project) error {
		p.Updates++
		return nil
	}, &mcpstate.WriteOptions{Reasoning: "count"})
	return err
}

// crowd has each writer make 16 updates.
func (t *twin) crowd(ctx context.Context, sessions int) error {
	var group sync.WaitGroup
	errs := make([]error, writers)
	for i := range writers {
		group.Go(func() {
			for n := 0; n < 16 && errs[i] == nil; n++ {
				errs[i] = t.update(ctx, i%sessions)
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

var first = session(0)

func read(ctx context.Context, states *mcpstate.Manager[project]) error {
	snap, err := states.Read(ctx, first)
	if err == nil && snap.State.Updates == 0 {
		return errors.New("read a state that was never updated")
	}
	return err
}

func (t *twin) open(ctx context.Context) error {
	states, err := mcpstate.Open(ctx, t.url, &t.options)
	if err != nil {
		return err
	}
	return errors.Join(read(ctx, states), states.Close())
}

func page[V any](items iter.Seq2[V, error]) error {
	n := pageSize
	for _, err := range items {
		if n--; err != nil || n == 0 {
			return err
		}
	}
	return fmt.Errorf("the page is %d short", n)
}

func (t *twin) verify(ctx context.Context) error {
	var stored int64
	for n := range writers {
		snap, err := t.states.Read(ctx, session(n))
		if err != nil {
			return err
		}
		stored += int64(snap.State.Updates)
	}
	if made := t.updates.Load(); stored != made {
		return fmt.Errorf("the store has %d of %d updates", stored, made)
	}
	return nil
}
