package redisstore

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/internal/testkit/remotetest"
	"github.com/mcpstate/mcpstate/store"
)

// These share one cluster, which takes seconds to form.
func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := testkit.RedisCluster(t)
	t.Run("Conformance", func(t *testing.T) { conform(t, nodes[0], nil) })
	t.Run("LostReplyIsNoRefusal", func(t *testing.T) { lostReplyIsNoRefusal(t, nodes[1].URL()) })
	t.Run("ReindexRepairsTheListing", func(t *testing.T) { reindexRepairsTheListing(t, nodes[2].URL()+"&addr="+nodes[0].Addr) })

	t.Run("PassesTakeFewRoundTrips", func(t *testing.T) { passesTakeFewRoundTripsToEachNode(t, nodes) })
	t.Run("PoolSizeBoundsConnections", func(t *testing.T) { poolSizeBoundsConnections(t, nodes[0].URL(), int64(len(nodes))) })

	t.Run("AddrStandsInForAHostThatIsDown", func(t *testing.T) {
		down := testkit.PrivateRedis(t)
		down.Kill()
		extend(t, mustOpen(t, strings.Replace(nodes[0].URL(), nodes[0].Addr, down.Addr, 1)+"&addr="+nodes[1].Addr), "k", none, 1)
	})

	t.Run("HasOneDatabase", func(t *testing.T) {
		_, err := store.Open(t.Context(), strings.Replace(nodes[0].URL(), "?", "/1?", 1), nil)
		wantError(t, err, store.ErrInvalid)
	})

	t.Run("StreamsSpreadOverTheNodesWhateverTheirBraces", func(t *testing.T) {
		ks := mustOpen(t, nodes[0].URL())
		held := map[string]int{}
		for i := range 600 {
			node, err := ks.client.(*redis.ClusterClient).MasterForKey(t.Context(), ks.streamName(fmt.Sprint("{same}/", i)))
			must(t, err)
			held[node.Options().Addr]++
		}
		for _, node := range nodes {
			if held[node.Addr] < 150 {
				t.Fatalf("the nodes hold %v", held)
			}
		}
	})

	t.Run("KeysIsCompleteWhenOneShardHoldsMost", func(t *testing.T) {
		ks := mustOpen(t, nodes[0].URL())
		var keys []string
		for i := 0; len(keys) < 150; i++ {
			if key := fmt.Sprintf("%06d", i); ks.shardOf(key) == 0 || i%500 == 0 {
				extend(t, ks, key, none, 1)
				keys = append(keys, key)
			}
		}
		wantKeys(t, ks, keys...)
		if got, err := ks.Keys(t.Context(), "", keys[9], 50); !slices.Equal(got, keys[10:60]) {
			t.Errorf("a page is %q, %v", got, err)
		}
	})

	t.Run("AppendFollowsItsSlotToAnotherNode", func(t *testing.T) { appendFollowsItsSlot(t, mustOpen(t, nodes[0].URL())) })
	t.Run("RecoversWhenItReturns", func(t *testing.T) { recoversAfterCrash(t, nodes...) })
}

func appendFollowsItsSlot(t *testing.T, ks *keyspace) {
	ctx, name := t.Context(), ks.streamName("k")
	head := extend(t, ks, "k", none, 1)
	slot := int(ks.client.ClusterKeySlot(ctx, name).Val())
	source, err := ks.client.(*redis.ClusterClient).MasterForKey(ctx, name)
	must(t, err)
	all, err := ks.primaries(ctx)
	must(t, err)
	target := all[(slices.Index(all, source)+1)%len(all)]
	setSlot := func(node *redis.Client, state string, other *redis.Client) {
		must(t, node.Do(ctx, "cluster", "setslot", slot, state, other.Do(ctx, "cluster", "myid").Val()).Err())
	}

	setSlot(target, "importing", source)
	setSlot(source, "migrating", target)
	head = extend(t, ks, "k", head, 1)
	host, port, _ := net.SplitHostPort(target.Options().Addr)
	for _, key := range source.ClusterGetKeysInSlot(ctx, slot, 10_000).Val() {
		must(t, source.Do(ctx, "migrate", host, port, key, 0, 60_000, "auth", ks.password).Err())
	}
	head = extend(t, ks, "k", head, 1) // after ASK
	remotetest.WantVerdicts(t, ks, []string{"missing", "k"}, store.ErrNotFound, nil)
	setSlot(target, "node", target)
	setSlot(source, "node", target)
	extend(t, ks, "k", head, 1) // after MOVED
	wantSeqs(t, ks, "k", 1, 4)
	wantKeys(t, ks, "k")
}
