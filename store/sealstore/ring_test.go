package sealstore_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/store/sealstore"
)

func TestRingReadsTheSameHoweverItWasSaved(t *testing.T) {
	secret, err := base64.StdEncoding.DecodeString(keyA)
	must(t, err)
	windows := "\uFEFF# keys, newest first\r\n" + keyA + " # current\r\n\r\n" + keyB + "\r\n"
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	must(t, err)
	want, path := ring(t, keyA).String()+", "+ring(t, keyB).String(), filepath.Join(t.TempDir(), "keys")
	for _, content := range []string{
		keyA + ", " + keyB, "# note\r" + keyA + "\r" + keyB, windows, string(wide),
		hex.EncodeToString(secret) + " " + keyB, base64.RawURLEncoding.EncodeToString(secret) + "\n" + keyB,
	} {
		must(t, os.WriteFile(path, []byte(content), 0o600))
		if got, err := sealstore.ReadRing(path); err != nil || got.String() != want {
			t.Errorf("%q gave %v, %v", content, got, err)
		}
	}
}

func TestBadConfigurationIsExplainedAndCreatesNoStore(t *testing.T) {
	t.Chdir(t.TempDir())
	const url = "sealed:sqlite:state.db"
	for _, c := range []struct {
		url, keys, file string
		ring            *sealstore.Ring
		want            error
		text            string
	}{
		{url, "", "", nil, sealstore.ErrNoKey, "needs MCPSTATE_KEYS or MCPSTATE_KEYS_FILE"},
		{url, " # none", "", nil, sealstore.ErrNoKey, "MCPSTATE_KEYS is empty"},
		{url, "", "missing", nil, sealstore.ErrNoKey, "cannot open the file that MCPSTATE_KEYS_FILE names"},
		{url, "", keyA[1:], nil, sealstore.ErrNoKey, "cannot open"},
		{url, "", keyA, nil, sealstore.ErrNoKey, "looks like a key"},
		{url, "", "", &sealstore.Ring{}, sealstore.ErrNoKey, "ring is empty"},
		{url, keyA, "keys", nil, store.ErrInvalid, "unset one"},
		{url, keyA + "\n" + keyB[1:], "", nil, store.ErrInvalid, "line 2: key 2 is not 32 bytes"},
		{"sealed:", keyA, "", nil, store.ErrInvalid, "as in sealed:sqlite:PATH"},
		{"sealed://sqlite:state.db", keyA, "", nil, store.ErrInvalid, "as in sealed:sqlite:PATH"},
		{"sealed:SEALED:sqlite:state.db", keyA, "", nil, store.ErrInvalid, "as in sealed:sqlite:PATH"},
		{"sqlite:state.db", "", "", ring(t, keyA), store.ErrInvalid, "does not start with sealed:"},
		{url, keyA, "", nil, store.ErrNotFound, ""},
	} {
		t.Setenv("MCPSTATE_KEYS", c.keys)
		t.Setenv("MCPSTATE_KEYS_FILE", c.file)
		_, err := sealstore.Open(t.Context(), c.url, c.ring, &store.OpenOptions{MustExist: c.text == ""})
		if wantOnly(t, c.text, err, c.want); !strings.Contains(fmt.Sprint(err), c.text) {
			t.Errorf("%v lacks %q", err, c.text)
		}
		if strings.Contains(fmt.Sprint(err), keyA[8:24]) {
			t.Errorf("%v shows a key", err)
		}
	}
	if left, _ := os.ReadDir("."); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestRingGivenToOpenTakesThePlaceOfTheEnvironments(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("keys", []byte(keyA), 0o600))
	t.Setenv("MCPSTATE_KEYS", "")
	t.Setenv("MCPSTATE_KEYS_FILE", "keys")
	open := func(url string, keys *sealstore.Ring) store.Store {
		st, err := sealstore.Open(t.Context(), url, keys, nil)
		must(t, err)
		t.Cleanup(func() { must(t, st.Close()) })
		return st
	}
	must(t, open("sealed:file:state", nil).Append(t.Context(), "k", "", []store.Record{plain(1)}, store.Prune{}))
	_, err := open("sealed:file:state", ring(t, keyA)).Head(t.Context(), "k", "")
	must(t, err)
	_, err = open("sealed:file:state", ring(t, keyB)).Head(t.Context(), "k", "")
	wantOnly(t, "another ring", err, sealstore.ErrWrongKey)
	if raw, err := open("file:state", nil).Head(t.Context(), "k", ""); !strings.HasPrefix(string(raw.Meta), "\x00sealed") {
		t.Errorf("a plain URL gave %+v, %v; want the record as it is stored", raw, err)
	}
}
