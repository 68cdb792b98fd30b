package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/memory"
)

// sentence returns the nth of a series of texts of 12 made-up words, whose
// frequencies fall as in prose without its stop words.
func sentence(n int) string {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, uint64(n))), 1.1, 20, 30_000)
	words := make([]string, 12)
	for i := range words {
		for rank := zipf.Uint64() + 6400; rank > 0; rank /= 80 {
			words[i] += string([]byte{"bcdfghjklmnprtvz"[rank%16], "aeiou"[rank/16%5]})
		}
	}
	return strings.Join(words, " ")
}

// A memoryServer is a process that holds the first n sentences.
type memoryServer struct {
	n        int
	remember func(n int) time.Duration
	recall   func(query string) ([]byte, time.Duration)
}

func ourMemoryServer(t *trial, program string, n int, flags ...string) *memoryServer {
	url, all := onSQLite.url(t), make([]memory.Memory, n)
	for i := range all {
		all[i].Text = sentence(i)
	}
	seed := t.open(url, t.kept())
	_, err := seed.RememberAll(t.Context(), session, all, nil)
	t.check(err)
	t.check(seed.Close())
	p := t.connect(exec.Command(program, append([]string{"mcp", "--store", url}, flags...)...))
	return &memoryServer{
		n: n,
		remember: func(n int) time.Duration {
			_, elapsed := p.call("remember", object{"text": sentence(n)})
			return elapsed
		},
		recall: func(query string) ([]byte, time.Duration) { return p.call("recall", object{"query": query}) },
	}
}

// peerMemoryServer gives each memory an entity, which is what a search returns.
func peerMemoryServer(t *trial, n int) *memoryServer {
	if _, err := exec.LookPath("npm"); err != nil {
		testkit.Missing(t, "npm", "install Node.js")
	}
	t.run("servermemory", "npm", "ci", "--prefer-offline", "--no-audit", "--no-fund", "--ignore-scripts")
	cmd := exec.Command("node", "servermemory/node_modules/@modelcontextprotocol/server-memory/dist/index.js")
	cmd.Env = append(os.Environ(), "MEMORY_FILE_PATH="+filepath.Join(t.TempDir(), "memory.jsonl"))
	p := t.connect(cmd)
	create := func(from, to int) time.Duration {
		var entities []object
		for i := from; i < to; i++ {
			entities = append(entities, object{"name": fmt.Sprint("m", i), "entityType": "fact", "observations": []string{sentence(i)}})
		}
		_, elapsed := p.call("create_entities", object{"entities": entities})
		return elapsed
	}
	create(0, n)
	return &memoryServer{
		n:        n,
		remember: func(n int) time.Duration { return create(n, n+1) },
		recall:   func(query string) ([]byte, time.Duration) { return p.call("search_nodes", object{"query": query}) },
	}
}

// find looks for a memory by a run of its words, since the peer matches substrings.
func (s *memoryServer) find(t *trial, n int) time.Duration {
	text := sentence(n)
	found, elapsed := s.recall(strings.Join(strings.Fields(text)[3:7], " "))
	expect(t, "recall found "+text, bytes.Contains(found, []byte(text)), true)
	return elapsed
}

func memories(t *trial) {
	n, program := t.size(10_000, 20), t.build("..", "./cmd/mcpstate")
	servers := []*memoryServer{ourMemoryServer(t, program, n), ourMemoryServer(t, program, n, "--trace", "none"), peerMemoryServer(t, n)}
	var recalling, remembering []side
	for _, s := range servers {
		random := rand.New(rand.NewPCG(2, 2))
		recalling = append(recalling, func() time.Duration { return s.find(t, random.IntN(n)) })
		remembering = append(remembering, func() time.Duration {
			s.n++
			return s.remember(s.n - 1)
		})
	}
	warm(t.size(50, 0), recalling...) // for the peer's compiler
	recalls := t.race(recalling...)
	warm(t.kept(), remembering[:2]...) // until traces are pruned
	warm(t.size(20, 0), remembering[2])
	remembers := t.race(remembering...)
	for _, s := range servers {
		s.find(t, s.n-1)
	}
	t.report("`remember`, 10,000 memories", "server-memory", remembers[0], remembers[2], faster(40))
	t.report("`remember` with `--trace none`", "server-memory", remembers[1], remembers[2], faster(40))
	t.report("`recall`, 10,000 memories", "server-memory", recalls[0], recalls[2], faster(40))
	t.report("`recall` with `--trace none`", "server-memory", recalls[1], recalls[2], faster(40))
	t.leaveOut(1)
}
