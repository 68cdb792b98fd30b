package gosdk_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
)

// A client that subscribes to a session's state is told of each new revision.
func ExampleWithSubscriptions() {
	type Draft struct {
		Title string `json:"title"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Draft](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	server := mcp.NewServer(&mcp.Implementation{Name: "drafts"}, gosdk.WithSubscriptions(nil))
	tools, err := gosdk.Register(server, states, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer tools.Close()

	updated := make(chan string, 1)
	client := mcp.NewClient(&mcp.Implementation{Name: "client"}, &mcp.ClientOptions{
		ResourceUpdatedHandler: func(_ context.Context, req *mcp.ResourceUpdatedNotificationRequest) {
			updated <- req.Params.URI
		},
	})
	// Subscribe does not wait for the server, so listen for its acknowledgement.
	subscribed := make(chan struct{})
	client.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method == "notifications/subscriptions/acknowledged" {
				close(subscribed)
			}
			return next(ctx, method, req)
		}
	})

	near, far := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, far, nil); err != nil {
		log.Fatal(err)
	}
	conn, err := client.Connect(ctx, near, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	if err := conn.Subscribe(ctx, &mcp.SubscribeParams{URI: "mcpstate://sessions/post/state"}); err != nil {
		log.Fatal(err)
	}
	<-subscribed

	if _, err := states.Write(ctx, "post", Draft{Title: "Hello"}, nil); err != nil {
		log.Fatal(err)
	}
	result, err := conn.ReadResource(ctx, &mcp.ReadResourceParams{URI: <-updated})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Contents[0].Text)
	// Output: {"session_id":"post","revision":1,"state":{"title":"Hello"}}
}
