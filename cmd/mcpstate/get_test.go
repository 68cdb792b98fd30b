package main

import "testing"

func TestGetListsWhatAQuerySelects(t *testing.T) {
	s := newShell(t)
	s.set("default", `{"tasks": [{"id": 1, "title": "a\u202e"}, {"id": 2, "title": "b"}]}`)
	s.prints("PATH      VALUE\n"+`/tasks/0  {"title":"a\u202e"}`+"\n"+`/tasks/1  {"title":"b"}`, "get", "--query", "$.tasks[*]", "--fields", "title,due")
	s.prints(`{"session_id":"default","revision":1,"matches":[{"path":"/tasks/0/id","value":1}],"total":2}`, "get", "--query", "$..id", "-n", "1", "--json")
	s.fails(0, "There are more", "get", "--query", "$..id", "-n", "1")
	s.fails(0, `an object with "tasks"`, "get", "--query", "$.task")
	s.fails(exitUsage, "compare with ==", "get", "--query", "$.tasks[?@.id=1]")
	s.fails(exitUsage, "not both", "get", "--query", "$", "--path", "/tasks")
	s.fails(exitUsage, "to --query", "get", "--path", "$.tasks[0]")
	s.fails(exitUsage, "need --query", "get", "--fields", "id")
}
