package codec_test

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/mcpstate/mcpstate/internal/codec"
)

// A word keeps what it reads in an unexported field that assignment copies.
type word struct{ text string }

func (w word) MarshalText() ([]byte, error) { return []byte(w.text), nil }

func (w *word) UnmarshalText(text []byte) error {
	w.text = string(text)
	return nil
}

// A phrase keeps it in one that a copy would share.
type phrase struct{ words []string }

func (p phrase) MarshalText() ([]byte, error) { return []byte(strings.Join(p.words, " ")), nil }

func (p *phrase) UnmarshalText(text []byte) error {
	p.words = strings.Fields(string(text))
	return nil
}

// A coil adds to what it holds, and points to itself through an exported field.
type coil struct {
	Self  *coil
	Reads []string
}

func (r *coil) MarshalJSON() ([]byte, error) { return []byte("0"), nil }

func (r *coil) UnmarshalJSON(data []byte) error {
	r.Self, r.Reads = r, append(r.Reads, string(data))
	clear(data)
	return nil
}

func copyOf[T any](t rapid.TB, c *codec.Codec[T], v *T, data []byte) T {
	t.Helper()
	template, made := c.Template(v, data)
	if !made {
		t.Fatalf("no template of %s", data)
	}
	copied, ok := c.Copy(template)
	if !ok {
		t.Fatalf("no copy of %s", data)
	}
	return copied
}

// checkTemplate wipes v, and each copy, before it asks for the next.
func checkTemplate[T any](t rapid.TB, c *codec.Codec[T], v T, data []byte) {
	t.Helper()
	want, _, err := c.Decode(data)
	template, ok := c.Template(&v, data)
	if err != nil || !ok {
		t.Fatalf("no template of %s: %v", data, err)
	}
	for range 2 {
		wipe(reflect.ValueOf(&v))
		if v, ok = c.Copy(template); !ok || !reflect.DeepEqual(v, want) {
			t.Fatalf("the copy of %s is %+v, %v", data, v, ok)
		}
	}
}

type Sayings struct{ Motto phrase }

type book struct {
	*Sayings
	Plain    []string
	Title    phrase
	Subtitle **phrase `json:",omitempty"`
	Lines    [][]*phrase
	Pair     [2]phrase
	ByName   map[string]phrase
	ByNumber map[int]*phrase
	ByWord   map[word][]phrase
	Volumes  []book
}

func books(depth int) *rapid.Generator[book] {
	letters := rapid.StringMatching(`[a-c"é]{1,2}`)
	phrases := rapid.Map(rapid.SliceOfN(letters, 0, 2), func(words []string) phrase { return phrase{words} })
	pointers := rapid.Ptr(phrases, true)
	return rapid.Custom(func(t *rapid.T) book {
		b := book{
			Plain:    texts.Draw(t, "plain"),
			Title:    phrases.Draw(t, "title"),
			Subtitle: rapid.Ptr(pointers, true).Draw(t, "subtitle"),
			Lines:    rapid.SliceOfN(rapid.SliceOfN(pointers, 0, 2), 0, 2).Draw(t, "lines"),
			Pair:     [2]phrase{1: phrases.Draw(t, "second")},
			ByName:   rapid.MapOfN(letters, phrases, 0, 2).Draw(t, "by name"),
			ByNumber: rapid.MapOfN(rapid.Int(), pointers, 0, 2).Draw(t, "by number"),
			ByWord:   map[word][]phrase{{letters.Draw(t, "word")}: rapid.SliceOfN(phrases, 0, 2).Draw(t, "by word")},
		}
		if rapid.Bool().Draw(t, "sayings") {
			b.Sayings = &Sayings{phrases.Draw(t, "motto")}
		}
		if depth > 0 {
			b.Volumes = rapid.SliceOfN(books(depth-1), 0, 2).Draw(t, "volumes")
		}
		return b
	})
}

func TestCopiesShareNothingThatAnUnmarshalMethodBuilt(t *testing.T) {
	c := mustNew[book](t, codec.Config{})
	rapid.Check(t, func(t *rapid.T) {
		data, err := c.Encode(new(books(2).Draw(t, "book")))
		if err != nil {
			t.Fatal(err)
		}
		v, _, err := c.Decode(data)
		if err != nil {
			t.Fatal(err)
		}
		checkTemplate(t, c, v, data)
	})
}

func TestCopyOfJSONThatWeDidNotWrite(t *testing.T) {
	c := mustNew[book](t, codec.Config{})
	for _, data := range []string{
		`null`,
		`{"Title":null,"Lines":[null,[null]],"ByName":null,"Volumes":[null]}`,
		`{"Gone":{"Title":"x"},"title":"y", "T\u0069tle" : "a b" ,"ByName":{"\u0061":"c"}}`,
	} {
		v, _, err := c.Decode([]byte(data))
		if err != nil {
			t.Fatal(err)
		}
		checkTemplate(t, c, v, []byte(data))
	}
}

func TestEachCopyUnmarshalsAfresh(t *testing.T) {
	c, data := mustNew[[]*coil](t, codec.Config{}), []byte(`[{"a":1}]`)
	v, _, err := c.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if got := copyOf(t, c, &v, data)[0]; got == v[0] || got.Self != got || !reflect.DeepEqual(got.Reads, []string{`{"a":1}`}) {
			t.Errorf("the copy is %+v", got)
		}
	}
}

func TestCopyDeclinesAKeyThatItCannotFindAgain(t *testing.T) {
	c, data := mustNew[map[time.Time]phrase](t, codec.Config{}), []byte(`{"2020-01-01T00:00:00+01:07":"a"}`)
	v, _, err := c.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	template, _ := c.Template(&v, data)
	if got, ok := c.Copy(template); ok {
		t.Errorf("copied %v, which shares its phrase", got)
	}
}

// A Shelf and a Label both unmarshal themselves, so a struct that embeds the two
// gets neither method, and reads their fields.
type (
	Shelf struct {
		Names  []string
		Quotes []phrase
	}
	Label struct{ Text string }
)

func (*Shelf) UnmarshalJSON([]byte) error { return nil }
func (*Label) UnmarshalJSON([]byte) error { return nil }

func checkTemplateOf[T any](t *testing.T, data string) {
	t.Helper()
	c := mustNew[T](t, codec.Config{})
	v, _, err := c.Decode([]byte(data))
	if err != nil {
		t.Fatal(err)
	}
	checkTemplate(t, c, v, []byte(data))
}

func TestCopiesShareNoPromotedFieldOfATypeThatIsOpaqueElsewhere(t *testing.T) {
	const data = `{"Names":["a"],"Quotes":["b c"],"Spare":{}}`
	checkTemplateOf[struct {
		Shelf
		Label
		Spare Shelf
	}](t, data)
	checkTemplateOf[struct {
		*Shelf
		Label
		Spare *Shelf
	}](t, data)
}

// A union tries a struct with the decoder's options, and otherwise keeps the text.
type union struct {
	known *struct{ N int }
	other string
}

func (u *union) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	raw, err := dec.ReadValue()
	if err == nil && jsonv2.Unmarshal(raw, &u.known, dec.Options()) != nil {
		*u = union{other: string(raw)}
	}
	return err
}

func checkAnyCopy[T any](t *testing.T, data string) {
	t.Helper()
	c := mustNew[T](t, codec.Config{})
	v, _, err := c.Decode([]byte(data))
	if err != nil {
		t.Fatal(err)
	}
	if template, ok := c.Template(&v, []byte(data)); ok {
		if got, ok := c.Copy(template); ok && !reflect.DeepEqual(got, v) {
			t.Errorf("the copy of %s is %+v, want %+v", data, got, v)
		}
	}
}

func TestNoCopyDiffersForAMethodThatSeesTheDecoder(t *testing.T) {
	checkAnyCopy[[]union](t, `[{"N":1,"M":2}]`)
	checkAnyCopy[struct{ U union }](t, `{"U":{"N":1,"M":2},"Gone":0}`)
	checkAnyCopy[map[struct{ netip.Addr }]union](t, `{"127.0.0.1":{"N":1,"M":2}}`)
}

// A symbol is a map key that points to what it reads.
type symbol struct{ text *string }

func (s symbol) MarshalText() ([]byte, error) { return []byte(*s.text), nil }

func (s *symbol) UnmarshalText(text []byte) error {
	s.text = new(string(text))
	return nil
}

func TestCopiesShareNoMapKey(t *testing.T) {
	c, data := mustNew[map[symbol]int](t, codec.Config{}), []byte(`{"a":1}`)
	v, _, err := c.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	copied := copyOf(t, c, &v, data)
	for key := range v {
		if _, shared := copied[key]; shared || len(copied) != 1 {
			t.Errorf("the copy of %v is %v", v, copied)
		}
	}
}
