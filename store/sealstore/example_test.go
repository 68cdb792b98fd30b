package sealstore_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/store/sealstore"
)

func ExampleOpen() {
	type Draft struct {
		Title string `json:"title"`
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "sealed")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// A real program keeps its key, since the data is lost without it. See ReadRing.
	ring, err := sealstore.ParseRing(sealstore.GenerateKey())
	if err != nil {
		log.Fatal(err)
	}
	st, err := sealstore.Open(ctx, "sealed:file:"+dir, ring, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer st.Close()
	states, err := mcpstate.New[Draft](st, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	if _, err := states.Write(ctx, "diary", Draft{Title: "Private"}, nil); err != nil {
		log.Fatal(err)
	}
	snap, err := states.Read(ctx, "diary")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("with the key:", snap.State.Title)

	// The same files, opened without it.
	plain, err := mcpstate.Open[Draft](ctx, "file:"+dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer plain.Close()
	_, err = plain.Read(ctx, "diary")
	fmt.Println("refused without it:", errors.Is(err, sealstore.ErrNoKey))
	// Output:
	// with the key: Private
	// refused without it: true
}
