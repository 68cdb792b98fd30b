package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
	"github.com/mcpstate/mcpstate/migrate"
)

// Project is the state of one session.
type Project struct {
	Tasks []Task `json:"tasks" validate:"unique=ID,dive"`
}

// Task is one thing to do.
type Task struct {
	ID       int    `json:"id" validate:"min=1"`
	Title    string `json:"title" validate:"required,max=200"`
	Priority string `json:"priority" validate:"oneof=high medium low"`
	Due      string `json:"due" validate:"omitempty,datetime=2006-01-02"` // since version 2
	Done     bool   `json:"done"`
}

var options = &mcpstate.Options[Project]{
	Migrations: []migrate.Step{migrate.JSON(2, migrate.Default("/tasks/*/due", ""))},
}

// newServer has three tools and a resource of its own, beside those of mcpstate.
func newServer(states *mcpstate.Manager[Project]) (*mcp.Server, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "projectmanager", Version: "2.0.0"}, nil)
	tools, err := gosdk.Register(server, states, &mcpadapter.Options{Groups: mcpadapter.AllGroups(), Trace: mcpadapter.TraceAll})
	if err != nil {
		return nil, err
	}
	h := handlers{tools}
	mcp.AddTool(server, &mcp.Tool{Name: "add_task", Description: "Add a task to the project."}, h.add)
	mcp.AddTool(server, &mcp.Tool{Name: "complete_task", Description: "Mark a task as done."}, h.complete)
	mcp.AddTool(server, &mcp.Tool{Name: "list_tasks", Description: "List the project's tasks."}, h.list)
	server.AddResource(&mcp.Resource{URI: "project://state", Name: "project", MIMEType: "application/json"}, h.read)
	return server, nil
}

type handlers struct{ tools *gosdk.Tools[Project] }

type inProject struct {
	Session string `json:"session_id,omitempty" jsonschema:"the project, if not the default one"`
}

type addArguments struct {
	inProject
	Title    string `json:"title"`
	Priority string `json:"priority" jsonschema:"high, medium or low"`
	Due      string `json:"due,omitempty" jsonschema:"a date, as in 2030-01-31"`
}

func (h handlers) add(ctx context.Context, req *mcp.CallToolRequest, in addArguments) (_ *mcp.CallToolResult, added Task, err error) {
	err = h.update(ctx, req, func(p *Project) error {
		added = Task{ID: 1, Title: in.Title, Priority: in.Priority, Due: in.Due}
		for _, task := range p.Tasks {
			added.ID = max(added.ID, task.ID+1)
		}
		p.Tasks = append(p.Tasks, added)
		return nil
	})
	return nil, added, err
}

type completeArguments struct {
	inProject
	ID int `json:"id"`
}

func (h handlers) complete(ctx context.Context, req *mcp.CallToolRequest, in completeArguments) (_ *mcp.CallToolResult, done Task, err error) {
	err = h.update(ctx, req, func(p *Project) error {
		i := slices.IndexFunc(p.Tasks, func(task Task) bool { return task.ID == in.ID })
		if i < 0 {
			return fmt.Errorf("there is no task %d; call list_tasks", in.ID)
		}
		p.Tasks[i].Done = true
		done = p.Tasks[i]
		return nil
	})
	return nil, done, err
}

func (h handlers) list(ctx context.Context, req *mcp.CallToolRequest, _ inProject) (*mcp.CallToolResult, Project, error) {
	project, err := h.project(ctx, req)
	return nil, project, err
}

func (h handlers) read(ctx context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	project, err := h.project(ctx, req)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(project)
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: string(text)}}}, err
}

// project and update reach only the caller's own sessions.
func (h handlers) project(ctx context.Context, req mcp.Request) (Project, error) {
	mine, session, err := h.tools.Session(ctx, req)
	if err != nil {
		return Project{}, err
	}
	snap, err := mine.Read(ctx, session)
	return snap.State, err
}

func (h handlers) update(ctx context.Context, req *mcp.CallToolRequest, change func(*Project) error) error {
	mine, session, err := h.tools.Session(ctx, req)
	if err != nil {
		return err
	}
	_, err = mine.Update(ctx, session, change, &mcpstate.WriteOptions{Reasoning: req.Params.Name})
	return err
}
