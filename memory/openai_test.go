package memory_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
)

type request struct {
	Model      string
	Input      []string
	Dimensions int

	url, authorization string
}

// A service stands in for the network. Unless refuse writes a reply, it returns
// each text's counts of a and b, last text first.
type service struct {
	refuse   func(w http.ResponseWriter, n int, r request)
	requests []request
}

func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	seen := request{url: r.URL.String(), authorization: r.Header.Get("Authorization")}
	if err := json.NewDecoder(r.Body).Decode(&seen); err != nil {
		return nil, err
	}
	s.requests = append(s.requests, seen)
	w := httptest.NewRecorder()
	if s.refuse != nil {
		s.refuse(w, len(s.requests), seen)
	}
	if w.Body.Len() == 0 {
		var data []string
		for i, text := range slices.Backward(seen.Input) {
			data = append(data, fmt.Sprintf(`{"index":%d,"embedding":[%d,%d]}`, i, strings.Count(text, "a"), strings.Count(text, "b")))
		}
		fmt.Fprintf(w, `{"object":"list","data":[%s]}`, strings.Join(data, ","))
	}
	return w.Result(), nil
}

func (s *service) embed(ctx context.Context, url string, o memory.OpenAIOptions, texts ...string) ([][]float32, error) {
	o.HTTPClient = &http.Client{Transport: s}
	embedder, err := memory.NewOpenAI(url, "model", &o)
	if err != nil {
		return nil, err
	}
	return embedder.Embed(ctx, texts)
}

const base = "http://127.0.0.1/v1"

func TestTextsGoInBatchesAndComeBackInOrder(t *testing.T) {
	for _, url := range []string{base, base + "/", base + "/embeddings", "http://127.0.0.1"} {
		var s service
		got, err := s.embed(t.Context(), url, memory.OpenAIOptions{APIKey: "k", Dimensions: 2, BatchSize: 2}, "a", "bb", "")
		if want := [][]float32{{1, 0}, {0, 2}, {0, 0}}; err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v", got, err)
		}
		want := []request{
			{"model", []string{"a", "bb"}, 2, base + "/embeddings", "Bearer k"},
			{"model", []string{" "}, 2, base + "/embeddings", "Bearer k"},
		}
		if !reflect.DeepEqual(s.requests, want) {
			t.Fatalf("%s: sent %+v", url, s.requests)
		}
	}
}

func TestLongTextsKeepARequestSmall(t *testing.T) {
	var s service
	got, err := s.embed(t.Context(), base, memory.OpenAIOptions{}, slices.Repeat([]string{strings.Repeat("a", 1<<20)}, 9)...)
	if err != nil || len(s.requests) != 2 || len(got) != 9 || got[8][0] != 32<<10 {
		t.Fatalf("got %v, %v in %d requests", got, err, len(s.requests))
	}
}

func TestTextOverTheModelsLimitIsEmbeddedInPieces(t *testing.T) {
	for message, status := range map[string]int{
		"This model's maximum context length is 8192 tokens":                            400,
		"the input length exceeds the context length":                                   400,
		"input (992 tokens) is too large to process. increase the physical batch size":  500,
		"input (402 tokens) is larger than the max context size (256 tokens). skipping": 400,
		"Invalid 'input[0]': maximum input length is 8192 tokens.":                      400,
		"from a proxy": 413,
	} {
		s := service{refuse: func(w http.ResponseWriter, _ int, r request) {
			if slices.ContainsFunc(r.Input, func(text string) bool { return len(text) > 100 }) {
				http.Error(w, fmt.Sprintf(`{"error":{"message":%q}}`, message), status)
			}
		}}
		got, err := s.embed(t.Context(), base, memory.OpenAIOptions{}, "a", strings.Repeat("a", 200)+strings.Repeat("b", 200), "b")
		if want := [][]float32{{1, 0}, {0.5, 0.5}, {0, 1}}; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", message, got, err)
		}
	}
}

func TestOnlyPassingFailuresAreTriedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		status, failures int
		retryAfter       string
		requests         int
		waits            time.Duration
		ok               bool
	}{
		"seconds":           {429, 2, "7", 3, 14 * time.Second, true},
		"a date":            {503, 1, "Sat, 01 Jan 2000 00:00:09 GMT", 2, 9 * time.Second, true}, // the bubble starts at midnight
		"no header":         {500, 9, "", 3, 0, false},
		"past the deadline": {429, 1, "40", 1, 0, false},
		"a wrong key":       {401, 1, "", 1, 0, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := service{refuse: func(w http.ResponseWriter, n int, _ request) {
				if n <= c.failures {
					w.Header().Set("Retry-After", c.retryAfter)
					http.Error(w, "not for sk-secret", c.status)
				}
			}}
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			start := time.Now()
			_, err := s.embed(ctx, base+"?key=sk-secret", memory.OpenAIOptions{APIKey: "sk-secret"}, "a")
			if waited := time.Since(start).Truncate(time.Second); (err == nil) != c.ok || len(s.requests) != c.requests || waited != c.waits {
				t.Errorf("%s: %v after %d requests and %v", name, err, len(s.requests), waited)
			}
			if err != nil && (strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), fmt.Sprint(c.status))) {
				t.Errorf("%s: the error is %q", name, err)
			}
		})
	}
}

func TestMalformedReplyIsAnError(t *testing.T) {
	for _, reply := range []string{
		"<html>", `{}`, `{"data":[{"embedding":[1]}]}`, `{"data":[{"embedding":[1]},{"embedding":[]}]}`,
		`{"data":[{"index":0,"embedding":[1]},{"index":0,"embedding":[1]}]}`,
		`{"data":[{"index":0,"embedding":[1]},{"index":7,"embedding":[1]}]}`,
	} {
		s := service{refuse: func(w http.ResponseWriter, _ int, _ request) { fmt.Fprint(w, reply) }}
		if got, err := s.embed(t.Context(), base, memory.OpenAIOptions{}, "a", "b"); err == nil {
			t.Errorf("%s gave %v", reply, got)
		}
	}
}

func TestBadSettingsAreRefusedAtOnce(t *testing.T) {
	for _, c := range []struct {
		url, model string
		options    memory.OpenAIOptions
	}{
		{url: "", model: "m"},
		{url: "localhost:11434", model: "m"},
		{url: base},
		{base, "m", memory.OpenAIOptions{Dimensions: -1}},
		{base, "m", memory.OpenAIOptions{BatchSize: 2049}},
	} {
		if _, err := memory.NewOpenAI(c.url, c.model, &c.options); !errors.Is(err, store.ErrInvalid) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}
