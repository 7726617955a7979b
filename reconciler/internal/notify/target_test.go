package notify

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"sluice.dev/sluice/gitstate/spec"
)

// fields gives a Slack target's Secret with changes, as key, value, key, value.
func fields(changes ...string) map[string][]byte {
	data := map[string][]byte{"type": []byte("slack"), "address": []byte("https://hooks.invalid/T0KEN")}
	for i := 0; i < len(changes); i += 2 {
		data[changes[i]] = []byte(changes[i+1])
	}
	return data
}

func TestAFaultySecretIsExplainedWithoutItsAddress(t *testing.T) {
	for want, changes := range map[string][]string{
		`unknown key "addrss"; did you mean "address"?`:           {"addrss", "https://hooks.invalid/T0KEN"},
		`unknown key "signing-key"; did you mean "signingKey"?`:   {"signing-key", "T0KEN"},
		`unknown key "url"; use one of type, address,`:            {"url", "T0KEN"},
		`unknown type "msteams"; did you mean "teams"?`:           {"type", "msteams"},
		`unknown type; use one of slack, teams, webhook`:          {"type", "https://hooks.invalid/T0KEN"},
		`unknown event "RolledBack"; did you mean "rolled-back"?`: {"events", "failed, RolledBack"},
		`unknown event "deploy*"`:                                 {"events", "deploy*"},
		`item 2 of key "pipelines" can match no name`:             {"pipelines", "shop shop/prod"},
		`"type" is missing`:                                       {"type", ""},
		`"address" is missing`:                                    {"address", "\n"},
		`must be one URL`:                                         {"address", "https://hooks.invalid/T0KEN https://hooks.invalid/b"},
		`begins with https://`:                                    {"address", "hooks.invalid/T0KEN%"},
		`plain HTTP`:                                              {"address", "http://localhost.hooks.invalid/T0KEN"},
		`is not text`:                                             {"address", "T0KEN\xff"},
		`16 bytes or more`:                                        {"type", "webhook", "signingKey", "T0KEN"},
		`not base64`:                                              {"type", "webhook", "signingKey", "whsec_T0KEN!"},
		`only for type webhook`:                                   {"signingKey", "T0KEN"},
	} {
		_, err := parseTarget(fields(changes...), false)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "T0KEN") || strings.Contains(got, ".invalid") {
			t.Errorf("%q: got %q, want %q", changes, got, want)
		}
	}
}

func TestAddressesAsPeopleSaveThem(t *testing.T) {
	for saved, want := range map[string]string{
		"\ufeffhttps://a.invalid/x\r\n": "https://a.invalid/x",
		"\xff\xfe" + strings.Join(strings.Split("http://[::1]\n", ""), "\x00") + "\x00": "http://[::1]",
		"http://localhost:9/": "http://localhost:9/",
	} {
		if target, err := parseTarget(fields("address", saved), false); err != nil || target.address != want {
			t.Errorf("%q: %v", saved, err)
		}
	}
	_, err := parseTarget(fields("address", "http://a.invalid"), true)
	expect(t, "plain HTTP where it is allowed", err, nil)
}

func TestFilters(t *testing.T) {
	events := []Event{
		{Kind: ReleaseCut, Pipeline: "shop"}, {Kind: Passed, Pipeline: "shop", Stage: "prod"},
		{Kind: Failed, Pipeline: "shop", Stage: "dev"}, {Kind: Refused, Pipeline: "bill", Stage: "prod-eu"},
	}
	for want, changes := range map[string][]string{
		"failed refused ":             nil,
		"release-cut passed refused ": {"events", "*", "stages", "prod*"},
		"release-cut failed ":         {"events", "- re*\r\n- failed\r\n", "pipelines", `["shop", "cart"]`},
	} {
		target, err := parseTarget(fields(changes...), false)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, event := range events {
			if target.wants(event) {
				got += string(event.Kind) + " "
			}
		}
		expect(t, fmt.Sprint(changes), got, want)
	}
}

// holders gives the type of each JSON object that has a string with the given words.
func holders(value any, words string) (types []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			types = append(types, holders(item, words)...)
		}
	case object:
		for _, field := range value {
			if text, _ := field.(string); strings.Contains(text, words) {
				types = append(types, fmt.Sprint(value["type"]))
			}
			types = append(types, holders(field, words)...)
		}
	}
	return types
}

func TestUsersTextGoesOnlyWhereNoMarkupIsRead(t *testing.T) {
	const markup = "<!channel> *[a](https://a.invalid)* <at>all</at>"
	event := Event{
		Kind: Failed, Pipeline: "shop", Stage: "prod", Message: markup + " {{DATE(2027-01-04T08:00:00Z)}}", Override: markup,
		Release: spec.Release{Artifacts: map[string]spec.Artifact{"api": {Tag: markup}}},
	}
	find := func(format, words string) string {
		var decoded any
		if body, err := formats[format](event); err != nil || json.Unmarshal(body, &decoded) != nil {
			t.Fatalf("%s: %s, %v", format, body, err)
		}
		return fmt.Sprint(holders(decoded, words))
	}
	expect(t, "Slack", find("slack", markup), "[text text text]")
	expect(t, "Teams", find("teams", markup), "[TextRun TextRun TextRun]")
	expect(t, "dates in Teams", find("teams", "{{DATE"), "[]")
	expect(t, "the card", find("teams", "adaptive-card.json")+find("teams", "message"), "[AdaptiveCard][message]")
	for url, want := range map[string]string{"https://forge.invalid/1": "[link][Action.OpenUrl]", "javascript:open()": "[][]"} {
		event.URL = url
		expect(t, url, find("slack", url)+find("teams", url), want)
	}

	expect(t, "control characters", plain("a\x1b[2J\u202eb\nc"), "a [2J b\nc")
	long := plain("x" + strings.Repeat("é", 5000))
	expect(t, "a long message is cut between characters", len(long) < maxText+5 && utf8.ValidString(long), true)
}

// The example is the one that Standard Webhooks publishes.
func TestTheSignatureIsThatOfStandardWebhooks(t *testing.T) {
	key, err := parseSigningKey("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	expect(t, "error", err, nil)
	expect(t, "signature", sign(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`)), "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=")
}

func TestTheDocsListEveryEventAndKey(t *testing.T) {
	docs, err := os.ReadFile("../../../docs/notifications.md")
	expect(t, "error", err, nil)
	for kind, traits := range kinds {
		row := fmt.Sprintf("| `%s` | %s |", kind, map[bool]string{true: "no", false: "yes"}[traits.routine])
		expect(t, row, strings.Contains(string(docs), row), true)
	}
	for _, key := range secretKeys {
		expect(t, key, strings.Contains(string(docs), "| `"+key+"` |"), true)
	}
}
