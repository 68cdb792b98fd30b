package bench

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk/gosdktest"
	durable "github.com/mcpstate/mcpstate/task" // a task here is an item of a project
)

const (
	stepsPerTask = 10
	poolSize     = "20" // DBOS's default
)

// stepsBesideDBOS runs tasks in some lanes, one after another in each. A sample is the
// time of a burst of tasks, divided by their steps. The peer times itself.
func stepsBesideDBOS(lanes int) func(*trial) {
	return func(t *trial) {
		program, ourURL := t.build("dbos", "."), onPostgres.url(t)+"&pool_max_conns="+poolSize
		peer := t.start(exec.Command(program, without(t, ourURL, "schema")))
		each, theirTasks := t.size(2, 1), 0
		theirs := func() time.Duration {
			theirTasks += lanes * each
			reply, err := peer.exchange(fmt.Append(nil, lanes, each, stepsPerTask))
			t.check(err)
			elapsed, err := strconv.Atoi(string(reply))
			t.check(err)
			return time.Duration(elapsed / (lanes * each * stepsPerTask))
		}
		ours := newCounter(t, ourURL)
		sides := []side{theirs, ours.bursts(lanes, each, true), ours.bursts(lanes, each, false)}
		warm(t.size(2, 0), sides...)
		times := t.race(sides...)
		ours.verify()
		expect(t, "the steps that DBOS recorded", recordedByDBOS(t, ourURL), theirTasks*stepsPerTask)

		perSecond := func(seconds float64) string { return fmt.Sprintf("%.0f/s", 1/seconds) }
		t.reportIn(perSecond, fmt.Sprintf("Repeatable steps, %d at once", lanes), "DBOS", times[1], times[0], faster(1))
		t.reportIn(perSecond, fmt.Sprintf("Other steps, %d at once", lanes), "DBOS", times[2], times[0], faster(1))
	}
}

// without removes an option from a URL.
func without(t *trial, address, option string) string {
	u, err := url.Parse(address)
	t.check(err)
	query := u.Query()
	query.Del(option)
	u.RawQuery = query.Encode()
	return u.String()
}

func recordedByDBOS(t *trial, address string) (steps int) {
	conn, err := pgx.Connect(t.Context(), without(t, without(t, address, "schema"), "pool_max_conns"))
	t.check(err)
	defer conn.Close(t.Context())
	t.check(conn.QueryRow(t.Context(), "SELECT count(*) FROM dbos.operation_outputs").Scan(&steps))
	return steps
}

// A counter is our side: a server whose task counts its own steps, and a client of it.
type counter struct {
	t      *trial
	states *mcpstate.Manager[project]
	call   func(countArguments) (countResult, error)
	tasks  int
}

type countArguments struct {
	Repeatable bool `json:"repeatable"`
}

type countResult struct {
	Total int `json:"total"`
}

func newCounter(t *trial, address string) *counter {
	states, err := mcpstate.Open[project](t.Context(), address, nil)
	t.check(err)
	t.Cleanup(func() { t.check(states.Close()) })
	server := newServer()
	tools, err := gosdk.Register(server, states, nil)
	t.check(err)
	tasks, err := durable.Register(tools, nil)
	t.check(err)
	t.Cleanup(func() { t.check(tasks.Close()) })
	t.check(durable.AddTask(tasks, durable.Tool{Name: "count"}, countSteps))
	client := gosdktest.Connect(t, server, "")
	return &counter{t: t, states: states, call: func(in countArguments) (countResult, error) {
		return gosdktest.Call[countResult](t, client, "count", in)
	}}
}

func countSteps(ctx context.Context, run *durable.Run[project], in countArguments) (out countResult, err error) {
	add := func(context.Context, string) (int, error) { return out.Total + 1, nil }
	for n := 0; n < stepsPerTask && err == nil; n++ {
		out.Total, err = durable.Step(ctx, run, "add", add, &durable.StepOptions{Repeatable: in.Repeatable})
	}
	return out, err
}

func (c *counter) bursts(lanes, each int, repeatable bool) side {
	burst := c.t.timed(func() error {
		var group errgroup.Group
		for range lanes {
			group.Go(func() error {
				for range each {
					if out, err := c.call(countArguments{repeatable}); err != nil {
						return err
					} else if out.Total != stepsPerTask {
						return fmt.Errorf("a task of %d steps counted to %d", stepsPerTask, out.Total)
					}
				}
				return nil
			})
		}
		return group.Wait()
	})
	return func() time.Duration {
		c.tasks += lanes * each
		return burst() / time.Duration(lanes*each*stepsPerTask)
	}
}

func (c *counter) verify() {
	steps := 0
	for found, err := range durable.List(c.t.Context(), c.states, session) {
		c.t.check(err)
		expect(c.t, "a task's status", found.Status, durable.Completed)
		steps += len(found.Steps)
	}
	expect(c.t, "the steps that we recorded", steps, c.tasks*stepsPerTask)
}
