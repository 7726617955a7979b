package notify

import (
	"encoding/json"
	"net/url"
	"strings"
)

// formats gives the body for each type of target. Users' text goes only where no markup is read.
var formats = map[string]func(Event) ([]byte, error){"slack": slackBody, "teams": teamsBody, "webhook": webhookBody}

// object is a piece of a service's JSON.
type object = map[string]any

func webhookBody(e Event) ([]byte, error) {
	return json.Marshal(struct {
		Event
		Title string `json:"title"`
	}{e, e.Title()})
}

// link is the event's URL, if it is safe to offer.
func (e Event) link() (string, bool) {
	parsed, err := url.Parse(e.URL)
	return e.URL, err == nil && isWeb(parsed)
}

const linkText = "Open the pull request"

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slackBody uses rich text, whose text elements are literal. The outer text is what a phone's notification shows.
func slackBody(e Event) ([]byte, error) {
	var elements []object
	if e.Kind.Trouble() {
		elements = append(elements, object{"type": "emoji", "name": "warning"}, object{"type": "text", "text": " "})
	}
	elements = append(elements, object{"type": "text", "text": e.Title(), "style": object{"bold": true}})
	for _, line := range e.details() {
		elements = append(elements, object{"type": "text", "text": "\n" + line})
	}
	if link, ok := e.link(); ok {
		elements = append(elements, object{"type": "text", "text": "\n"}, object{"type": "link", "url": link, "text": linkText})
	}
	return json.Marshal(object{
		"text": slackEscapes.Replace(e.Title()), "unfurl_links": false, "unfurl_media": false,
		"blocks": []object{{"type": "rich_text", "elements": []object{{"type": "rich_text_section", "elements": elements}}}},
	})
}

// teamsBody is an Adaptive Card, as a Workflows webhook takes it. A TextRun, unlike a TextBlock, reads no Markdown.
func teamsBody(e Event) ([]byte, error) {
	title := object{"type": "TextRun", "text": e.Title(), "weight": "Bolder", "size": "Medium"}
	if e.Kind.Trouble() {
		title["color"] = "Attention"
	}
	body := []object{{"type": "RichTextBlock", "inlines": []object{title}}}
	for _, line := range e.details() {
		// It does read {{DATE()}} and {{TIME()}}, which a space of no width breaks.
		line = strings.NewReplacer("{{DATE", "{{\u200bDATE", "{{TIME", "{{\u200bTIME").Replace(line)
		body = append(body, object{"type": "RichTextBlock", "inlines": []object{{"type": "TextRun", "text": line}}})
	}
	card := object{
		"$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.2",
		"body": body, "msteams": object{"width": "Full"},
	}
	if link, ok := e.link(); ok {
		card["actions"] = []object{{"type": "Action.OpenUrl", "title": linkText, "url": link}}
	}
	return json.Marshal(object{
		"type":        "message",
		"attachments": []object{{"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": nil, "content": card}},
	})
}
