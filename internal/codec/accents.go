//go:build !mcpstate_noschema

package codec

import (
	"fmt"
	"maps"
	"slices"

	"golang.org/x/text/unicode/norm"
)

// otherAccents explains a refusal of got, if one of wanted looks the same. An accented
// letter can be one character or two, and JSON Schema tells them apart.
func otherAccents(got any, wanted ...any) string {
	text, isText := got.(string)
	for _, want := range wanted {
		if spelled, ok := want.(string); ok && isText && spelled != text && norm.NFC.String(spelled) == norm.NFC.String(text) {
			return fmt.Sprintf("; the schema encodes its accents as %+.80q, not %+.80q", spelled, text)
		}
	}
	return ""
}

// keyWithOtherAccents is otherAccents for a key that an object lacks.
func keyWithOtherAccents(object any, missing string) string {
	if norm.NFC.IsNormalString(missing) && norm.NFD.IsNormalString(missing) {
		return "" // it has no accents
	}
	members, _ := object.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if why := otherAccents(key, missing); why != "" {
			return why
		}
	}
	return ""
}
