package mcpstate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/mcpstate/mcpstate"
)

// Two owners can use the same session name, and neither sees the other's state.
func ExampleManager_ForOwner() {
	type Draft struct {
		Title string `json:"title"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Draft](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	alice, err := states.ForOwner("alice")
	if err != nil {
		log.Fatal(err)
	}
	bob, err := states.ForOwner("bob")
	if err != nil {
		log.Fatal(err)
	}

	hers, err := alice.Write(ctx, "diary", Draft{Title: "Private"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	his, err := bob.Read(ctx, "diary")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("alice has revision %d: %q\n", hers.Revision, hers.State.Title)
	fmt.Printf("bob has revision %d: %q\n", his.Revision, his.State.Title)
	// Output:
	// alice has revision 1: "Private"
	// bob has revision 0: ""
}

// A session with a TTL ends after that long without a write.
func ExampleManager_CreateSession() {
	type Cart struct {
		Items []string `json:"items"`
	}
	ctx := context.Background()
	now := time.Now() // a clock that the example can move
	states, err := mcpstate.Open(ctx, "memory:", &mcpstate.Options[Cart]{
		Now: func() time.Time { return now },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	// Without a Name, the session's ID is a handle that cannot be guessed.
	session, err := states.CreateSession(ctx, &mcpstate.SessionOptions[Cart]{
		State: &Cart{Items: []string{"tea"}},
		TTL:   time.Hour,
	})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := states.Read(ctx, session.ID)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("in the cart:", snap.State.Items)

	now = now.Add(2 * time.Hour)
	_, err = states.Read(ctx, session.ID)
	fmt.Println("gone two hours later:", errors.Is(err, mcpstate.ErrNotFound))
	// Output:
	// in the cart: [tea]
	// gone two hours later: true
}

// A fork tries another way from an earlier point, and leaves its source as it is.
func ExampleManager_Fork() {
	type Game struct {
		Moves []string `json:"moves"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Game](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	play := func(session, move string) {
		snap, err := states.Update(ctx, session, func(g *Game) error {
			g.Moves = append(g.Moves, move)
			return nil
		}, nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(session, snap.State.Moves)
	}
	play("main", "e4")
	play("main", "e5")

	fork, err := states.Fork(ctx, "main", &mcpstate.ForkOptions{At: mcpstate.AtRevision(1), Name: "sicilian"})
	if err != nil {
		log.Fatal(err)
	}
	play(fork.ID, "c5")
	play("main", "Nf3")
	// Output:
	// main [e4]
	// main [e4 e5]
	// sicilian [e4 c5]
	// main [e4 e5 Nf3]
}
