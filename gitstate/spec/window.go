package spec

import "time"

// Window is a time in which deployments may start (Allow) or may not (Deny, or From and Until).
type Window struct {
	// Allow or Deny is a cron schedule of starts. Each lasts for Duration.
	Allow    string        `yaml:"allow"`
	Deny     string        `yaml:"deny"`
	Duration time.Duration `yaml:"duration"`
	// From and Until bound a dated freeze, as a date or a date and time. Until is exclusive.
	From  string `yaml:"from"`
	Until string `yaml:"until"`
	// TimeZone is an IANA name. The default is UTC.
	TimeZone string `yaml:"timeZone"`
	Reason   string `yaml:"reason"`
	// ClusterSelector limits the window to some clusters.
	ClusterSelector *Selector `yaml:"clusterSelector"`
	// Overridable, true unless set, lets a Promotion with an override through.
	Overridable *bool `yaml:"overridable"`

	Position Position `yaml:"-"`
}
