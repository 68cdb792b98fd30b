package transfer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/store"
)

func isContent(k keys.Key) bool {
	_, isContent := kinds.IndexOf(k)
	return isContent
}

func isIndex(k keys.Key) bool { return k.Stream == kinds.Artifacts }

// readSessionArtifacts adds the artifacts of a session whose other streams have been read.
// They come after the root, so that they include every version that its state refers to.
func (b *bundle) readSessionArtifacts(ctx context.Context, from *retryingStore) error {
	k := b.main().key
	if b.meta.Generation == "" {
		return nil
	}
	k.Generation, k.Stream = b.meta.Generation, kinds.Artifacts
	index, contents, err := b.readArtifacts(ctx, from, k)
	if index != nil {
		b.addStreams(append(contents, index)...)
	}
	// A session that has ended meanwhile has taken its artifacts along. A root that is
	// damaged has been mended, and takes no writes.
	switch _, meta, rootErr := peek(ctx, from, b.main().key); {
	case errors.Is(rootErr, store.ErrDamaged):
	case rootErr != nil:
		return rootErr
	case meta.Generation != k.Generation:
		return errSessionChanged
	}
	return err
}

// readArtifacts returns an index of artifacts as it was at some moment, and the content of its
// versions. The index is nil if there is none.
//
// Content that is missing may have been deleted since, so it reads the index again, and then
// only the content that is new. Content is lost if the later index lists it too.
func (b *bundle) readArtifacts(ctx context.Context, from *retryingStore, k keys.Key) (index *streamCopy, contents []*streamCopy, err error) {
	held, missed := map[string]*streamCopy{}, map[string]bool{}
	for range readAttempts {
		if index, err = b.readIndex(ctx, from, k); index == nil {
			return nil, nil, err
		}
		versions := index.verifier.Artifacts().Versions()
		// The newest are the likeliest to be deleted soon.
		slices.SortStableFunc(versions, func(a, b *kinds.ArtifactEntry) int { return b.Time.Compare(a.Time) })
		contents = nil
		whole := true
		for _, v := range versions {
			s := held[v.Content]
			if s == nil && v.Chunks() > 0 {
				if s, err = b.readContent(ctx, from, kinds.ContentKey(k, v.Content), v, missed[v.Content]); err != nil {
					index.close()
					return nil, nil, err
				}
				held[v.Content], missed[v.Content] = s, s == nil
				whole = whole && s != nil
			}
			if s != nil {
				contents = append(contents, s)
			}
		}
		if whole {
			return index, contents, nil
		}
		index.close()
	}
	return nil, nil, errTooBusy
}

// readIndex is readOrMend, which also mends an index that is missing or has lost sight of content.
func (b *bundle) readIndex(ctx context.Context, from *retryingStore, k keys.Key) (*streamCopy, error) {
	contents, err := kinds.Contents(ctx, from, k)
	if err != nil {
		return nil, err
	}
	s, err := b.readOrMend(ctx, from, k)
	if err != nil {
		return nil, err
	}
	judge := kinds.NewArtifactIndex(k.String()).Judge()
	if s != nil {
		judge = s.verifier.Artifacts().Judge()
	}
	if !slices.ContainsFunc(contents, func(content keys.Key) bool { return judge(content.Stream) == kinds.Stranded }) {
		return s, nil
	}
	unlisted, err := kinds.UnlistedReachability(ctx, from, k, time.Now())
	if err == nil && unlisted != kinds.Stranded {
		return s, nil
	}
	if s != nil {
		s.close()
	}
	if err != nil {
		return nil, err
	}
	return b.mend(ctx, from, k)
}

// readContent returns nil if a version's content is missing or short, unless it is known to be lost.
func (b *bundle) readContent(ctx context.Context, from *retryingStore, k keys.Key, v *kinds.ArtifactEntry, lost bool) (s *streamCopy, err error) {
	if lost {
		s, err = b.mend(ctx, from, k)
	} else {
		s, err = b.readOrMend(ctx, from, k)
	}
	if s == nil || s.headSeq < v.Chunks() {
		return nil, err
	}
	s.seal()
	return s, err
}

// addStreams puts side streams in the bundle, in the order of their keys.
func (b *bundle) addStreams(streams ...*streamCopy) {
	b.streams = append(b.streams, streams...)
	slices.SortFunc(b.streams[1:], func(a, b *streamCopy) int { return strings.Compare(a.key.Stream, b.key.Stream) })
}

func (b *bundle) withoutContent() []*streamCopy {
	return slices.DeleteFunc(slices.Clone(b.streams), func(s *streamCopy) bool { return isContent(s.key) })
}

// inFileOrder returns the streams as an export has them. The first release takes each shared stream
// for a bundle and requires the order of their keys, so an owner's index follows its content.
func (b *bundle) inFileOrder() []*streamCopy {
	if b.main().key.IsRoot() {
		return b.streams
	}
	return append(slices.Clone(b.streams[1:]), b.main())
}

// noteMissingContent records the versions whose content an imported bundle lacks. The first
// release can export such a bundle, if it runs beside a writer.
func (b *bundle) noteMissingContent() {
	for _, index := range b.streams {
		if !isIndex(index.key) {
			continue
		}
		for _, v := range index.verifier.Artifacts().Versions() {
			if s := b.find(kinds.ContentKey(index.key, v.Content)); v.Chunks() > 0 && (s == nil || s.headSeq < v.Chunks()) {
				b.losses = append(b.losses, "the content of "+v.String())
			}
		}
	}
}
