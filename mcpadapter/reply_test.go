package mcpadapter

import (
	"bytes"
	"testing"
)

func TestAStateReplyIsWhatTheEncoderWouldWrite(t *testing.T) {
	for _, reply := range []stateReply{
		{SessionID: "a\"\\<\x00é\u2028", Revision: 1<<64 - 1, State: []byte(`{"n":9007199254740993,"s":"\u0000"}`)},
		{SessionID: "s", State: []byte(`null`)},
		{SessionID: "s", State: []byte(`{}`), Warning: "edited"},
		{SessionID: "s", Truncated: true, Hint: "large"},
	} {
		want, _ := encode(reply)
		if got, err := reply.encode(); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}
