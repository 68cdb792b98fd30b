package mcpstate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/memory"
)

// memoryVector is a model that knows three topics. Model "two" has them in
// another order, so its vectors mislead if they are mixed with others.
func memoryVector(model, text string) []float32 {
	vector := []float32{0, 0, 0, 0.1}
	for topic, words := range [][]string{{"car", "truck"}, {"couch", "sofa"}, {"pet", "beagle"}} {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) }) {
			vector[topic] = 1
		}
	}
	if model == "two" {
		vector[0], vector[1] = vector[1], vector[0]
	}
	return vector
}

// A memoryService is a fake of the embeddings API, which refuses "poison".
type memoryService struct {
	w   *world
	url string

	mu    sync.Mutex
	down  bool
	extra int // dimensions
	texts []string
}

func memoryServe(w *world) *memoryService {
	s := &memoryService{w: w}
	server := httptest.NewServer(s)
	w.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *memoryService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var request struct {
		Model string
		Input []string
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || s.down || strings.Contains(strings.Join(request.Input, ""), "poison") {
		http.Error(w, `{"error":{"message":"no vectors today"}}`, http.StatusBadRequest)
		return
	}
	var data []map[string][]float32
	for _, text := range request.Input {
		data = append(data, map[string][]float32{"embedding": append(memoryVector(request.Model, text), make([]float32, s.extra)...)})
	}
	s.texts = append(s.texts, request.Input...)
	_ = json.NewEncoder(w).Encode(map[string]any{"data": data})
}

func (s *memoryService) options(model string) options {
	return options{Memory: memory.Options{Embedder: must(memory.NewOpenAI(s.url, model, nil))(s.w), EmbedTimeout: time.Minute}}
}

func (s *memoryService) set(down bool, extra int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down, s.extra = down, extra
}

// take returns the texts embedded since it was last called.
func (s *memoryService) take() (texts []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	texts, s.texts = s.texts, nil
	return texts
}

// memoryMeans checks that a query finds a text first, with every vector in use.
func memoryMeans(w *world, m *manager, session, query, want string) {
	w.Helper()
	found := must(m.Recall(w.Context(), session, query, nil))(w)
	if !found.Semantic || found.Warning != nil || len(found.Results) == 0 || found.Results[0].Text != want {
		w.Fatalf("%q found %+v, want %q first", query, found, want)
	}
}

func TestVectorsOutliveARestartAndAFork(t *testing.T) {
	everywhere(t, func(w *world) {
		ctx, service := w.Context(), memoryServe(w)
		m := w.open(service.options("one"))
		memoryAdd(w, m, nil, "a red truck")
		memoryAdd(w, m, memoryOfOwner, "a blue sofa")
		w.bump(m, "s", 1)
		must(m.AddTurn(ctx, "s", mcpstate.Turn{Input: "my beagle"}, nil))(w)
		w.bump(m, "s", 1)
		must(m.AddTurn(ctx, "s", mcpstate.Turn{Input: "a later turn"}, nil))(w)
		memoryMeans(w, m, "s", "pet", "my beagle")
		must(m.Fork(ctx, "s", &mcpstate.ForkOptions{Name: "f", At: mcpstate.AtRevision(1)}))(w)

		service.take()
		restarted := w.open(service.options("one"))
		for _, session := range []string{"s", "f"} {
			memoryMeans(w, restarted, session, "car", "a red truck")
			memoryMeans(w, restarted, session, "couch", "a blue sofa")
			memoryMeans(w, restarted, session, "pet", "my beagle")
			equal(w, service.take(), []string{"car", "couch", "pet"})
		}
		// The fork's second turn must not inherit the vector of the source's.
		must(m.AddTurn(ctx, "f", mcpstate.Turn{Input: "another turn"}, nil))(w)
		memoryMeans(w, w.open(service.options("one")), "f", "pet", "my beagle")
		equal(w, service.take(), []string{"pet", "another turn"})
	})
}

func TestVectorsOfAnotherModelOrLengthAreNeverMixedAndCanBeReplaced(t *testing.T) {
	everywhere(t, func(w *world) {
		ctx, service := w.Context(), memoryServe(w)
		m := w.open(service.options("one"))
		memoryAdd(w, m, nil, "a red truck", "a blue sofa")
		must(m.AddTurn(ctx, "s", mcpstate.Turn{Input: "my beagle"}, nil))(w)
		equal(w, must(m.Embed(ctx, "s", nil))(w), 1)
		for extra := range 2 {
			service.set(false, extra)
			m = w.open(service.options("two"))
			found := must(m.Recall(ctx, "s", "car", nil))(w)
			if found.Semantic || len(found.Results) > 0 || !strings.Contains(fmt.Sprint(found.Warning), "3 of 3 texts have a vector of another model") {
				w.Fatalf("recalled %+v", found)
			}
			equal(w, memoryFind(w, m, "s", "red"), []string{"a red truck"})
			equal(w, must(m.Embed(ctx, "s", nil))(w), 3)
			equal(w, must(m.Embed(ctx, "s", nil))(w), 0)
			memoryMeans(w, m, "s", "car", "a red truck")
			memoryMeans(w, w.open(service.options("two")), "s", "pet", "my beagle")
			equal(w, len(memoryRecords(w, "turn-vectors")), 1)
		}
	})
}

func TestTextThatTheEmbedderRefusesIsKeptAndReported(t *testing.T) {
	everywhere(t, func(w *world) {
		ctx, m := w.Context(), w.open(memoryServe(w).options("one"))
		three := []memory.Memory{{Text: "a red truck"}, {Text: "poison ivy"}, {Text: "a blue sofa"}}
		for i, r := range must(m.RememberAll(ctx, "s", three, nil))(w) {
			equal(w, strings.Contains(fmt.Sprint(r.Warning), "no vectors today"), i == 1)
		}
		for query, want := range map[string]string{"car": "a red truck", "ivy": "poison ivy", "blue": "a blue sofa"} {
			found := must(m.Recall(ctx, "s", query, nil))(w)
			equal(w, found.Results[0].Text, want)
			equal(w, strings.Contains(fmt.Sprint(found.Warning), "1 of 3 texts have no vector"), true)
		}
		equal(w, strings.Contains(fmt.Sprint(errOf(m.Embed(ctx, "s", nil))), "refused 1 texts"), true)
	})
}

func TestEmbedderOutageLosesNothing(t *testing.T) {
	everywhere(t, func(w *world) {
		ctx, service := w.Context(), memoryServe(w)
		m := w.open(service.options("one"))
		service.set(true, 0)
		equal(w, must(m.Remember(ctx, "s", memory.Memory{Text: "a red truck"}, nil))(w).Warning != nil, true)
		equal(w, must(m.Ingest(ctx, "s", "a.txt", []byte("a blue sofa"), nil))(w).Warning != nil, true)
		found := must(m.Recall(ctx, "s", "red", nil))(w)
		if found.Semantic || len(found.Results) != 1 || !strings.Contains(fmt.Sprint(found.Warning), "keywords alone") {
			w.Fatalf("recalled %+v", found)
		}
		service.set(false, 0)
		memoryMeans(w, m, "s", "car", "a red truck")
	})
}

// A memoryModel embeds in the process, after calling the function.
type memoryModel func(ctx context.Context, texts []string) error

func (memoryModel) Model() string { return "one" }

func (before memoryModel) Embed(ctx context.Context, texts []string) (vectors [][]float32, err error) {
	for _, text := range texts {
		vectors = append(vectors, memoryVector("one", text))
	}
	return vectors, before(ctx, texts)
}

func TestManyMissingVectorsAreFilledInBehindTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := inMemory(t)
		for i := range 100 {
			memoryAdd(w, w.open(options{}), nil, fmt.Sprint("note ", i))
		}
		memoryAdd(w, w.open(options{}), nil, "a red truck")
		m := w.open(options{Memory: memory.Options{Embedder: memoryModel(func(context.Context, []string) error {
			time.Sleep(time.Second) // of the bubble's clock
			return nil
		})}})
		equal(t, must(m.Recall(t.Context(), "s", "car", nil))(t).Warning != nil, true)
		time.Sleep(time.Minute)
		memoryMeans(w, m, "s", "car", "a red truck")
	})
}

func TestEmbedderThatHangsDelaysOneCallAndNotClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := inMemory(t)
		m := w.open(options{Memory: memory.Options{Embedder: memoryModel(func(ctx context.Context, _ []string) error {
			<-ctx.Done()
			return ctx.Err()
		})}})
		start := time.Now()
		refused(t, must(m.Remember(t.Context(), "s", memory.Memory{Text: "a red truck"}, nil))(t).Warning, context.DeadlineExceeded)
		memoryAdd(w, m, nil, "a blue sofa")
		equal(t, memoryFind(w, m, "s", "red"), []string{"a red truck"})
		check(t, m.Close())
		equal(t, time.Since(start), 10*time.Second)
	})
}

func TestVectorOfATextForgottenMeanwhileIsNotStored(t *testing.T) {
	w := inMemory(t)
	other := w.open(options{})
	m := w.open(options{Memory: memory.Options{TextPrefix: "passage: ", Embedder: memoryModel(func(ctx context.Context, texts []string) error {
		if texts[0] != "passage: a red truck" {
			return errors.New("the prefix is missing")
		}
		return errOf(other.Forget(ctx, "s", "id", nil))
	})}})
	check(t, must(m.Remember(t.Context(), "s", memory.Memory{ID: "id", Text: "a red truck"}, nil))(t).Warning)
	records := memoryRecords(w, "memories")
	equal(t, len(records), 1)
	equal(t, records[0].Data, nil)
}

func TestDamagedVectorOfATurnIsMadeAgain(t *testing.T) {
	w := inMemory(t)
	o := memoryServe(w).options("one")
	m := w.open(o)
	for _, text := range []string{"my beagle", "a blue sofa"} {
		w.advance(time.Hour)
		must(m.AddTurn(t.Context(), "s", mcpstate.Turn{Input: text}, nil))(t)
		must(m.Embed(t.Context(), "s", nil))(t)
	}
	m = openOn(w, memoryDamage(w, "turn-vectors", 1, true), o)
	must(m.Fork(t.Context(), "s", &mcpstate.ForkOptions{Name: "f"}))(t)
	memoryMeans(w, m, "s", "pet", "my beagle")
	memoryMeans(w, m, "f", "pet", "my beagle")
}

func TestRecallDoesNotWaitForVectorsThatAreBeingFilledIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := inMemory(t)
		memoryAdd(w, w.open(options{}), nil, "a red truck")
		m := w.open(options{Memory: memory.Options{Embedder: memoryModel(func(ctx context.Context, texts []string) error {
			if texts[0] != "red" {
				<-ctx.Done()
			}
			return ctx.Err()
		})}})
		start := time.Now()
		for range 3 {
			equal(t, memoryFind(w, m, "s", "red"), []string{"a red truck"})
		}
		equal(t, time.Since(start), 10*time.Second)
	})
}

func TestSignsAndStopWordsAreFoundWithAnEmbedderToo(t *testing.T) {
	w := inMemory(t)
	m := w.open(memoryServe(w).options("one"))
	memoryAdd(w, m, nil, "a truck => a lorry", "The Who on my sofa", "something else")
	memoryMeans(w, m, "s", "=>", "a truck => a lorry")
	memoryMeans(w, m, "s", "the who", "The Who on my sofa")
}
