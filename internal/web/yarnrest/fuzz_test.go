package yarnrest

import (
	"encoding/json"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/token"
)

func FuzzSubmission(f *testing.F) {
	f.Add(`{"application-id": "application_1_0001", "priority": "3", "application-tags": {"tag": [1, "a"]}, "resource": {"memory": 1},
		"am-container-spec": {"commands": {"command": "x"}, "environment": {"entry": {"key": "A", "value": true}},
		"local-resources": {"entry": [{"key": "a", "value": {"resource": "file:///a", "type": "FILE", "visibility": "PUBLIC"}}]},
		"credentials": {"tokens": {"entry": {"key": "t", "value": "AWEBYgFjAWQ"}}, "secrets": {"entry": {"key": "s", "value": "+/8="}}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var body submissionBody
		if json.Unmarshal([]byte(text), &body) != nil {
			return
		}
		if submitted, err := body.proto(); err == nil {
			if _, err := token.ParseCredentials(submitted.AmContainerSpec.Tokens); err != nil {
				t.Errorf("accepted credentials cannot be read back: %v", err)
			}
		}
	})
}

func FuzzQuoted(f *testing.F) {
	f.Add("a\"\\<\x00\x7f\u2028ü")
	f.Fuzz(func(t *testing.T, text string) {
		var got string
		if err := json.Unmarshal(appendQuoted(nil, text), &got); err != nil || got != string([]rune(text)) {
			t.Errorf("%q came back as %q: %v", text, got, err)
		}
	})
}
