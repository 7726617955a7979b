package ui

import (
	"cmp"

	"sluice.dev/sluice/gitstate/status"
)

// tone is how much a state matters, the least first. Each has a shape as well as a colour.
type tone int

const (
	good tone = iota
	idle
	waiting
	busy
	asking
	warning
	bad
)

func (t tone) String() string {
	return [...]string{"good", "idle", "waiting", "busy", "asking", "warning", "bad"}[t]
}

// mark is a state in a word.
type mark struct {
	Tone tone
	Word string
}

func worse(a, b mark) mark {
	if b.Tone > a.Tone || a.Word == "" {
		return b
	}
	return a
}

func deploymentMark(d *status.Deployment) mark {
	switch {
	case d == nil:
		return mark{idle, "Idle"}
	case d.Phase == status.Failed:
		return mark{bad, "Failed"}
	case d.Withdrawn == status.WithdrawnReverified:
		return mark{bad, "Failed again"}
	case d.Phase.Busy():
		return mark{busy, string(d.Phase)}
	case d.Unfinished():
		return mark{busy, "Rolling back"}
	case d.Health == status.Degraded:
		return mark{bad, "Degraded"}
	case d.Phase == status.RolledBack:
		return mark{warning, "Rolled back"}
	case d.Phase == status.Passed && d.Withdrawn != "":
		return mark{idle, "Withdrawn"}
	case d.Phase == status.Passed:
		return mark{good, "Passed"}
	}
	return mark{warning, cmp.Or(string(d.Phase), "Unknown")}
}

func verificationMark(phase status.VerificationPhase) mark {
	switch {
	case phase == status.VerificationSuccessful:
		return mark{good, string(phase)}
	case phase == status.VerificationFailed:
		return mark{bad, string(phase)}
	case phase.Done():
		return mark{warning, string(phase)}
	}
	return mark{busy, cmp.Or(string(phase), "Pending")}
}

func trustMark(trust status.Trust) mark {
	switch trust {
	case status.Trusted:
		return mark{good, "Trusted"}
	case status.NotEnrolled:
		return mark{idle, "Not enrolled"}
	case status.Missing:
		return mark{warning, "No status"}
	}
	return mark{bad, "Untrusted"}
}

func integrationMark(name string, state status.Integration) mark {
	if state == status.IntegrationAvailable {
		return mark{good, name}
	}
	if state == status.IntegrationDisabled {
		return mark{idle, name + " off"}
	}
	return mark{idle, name + " missing"}
}

// waitTone tells the gates that open by themselves from those that need a person.
func waitTone(reason status.Reason) tone {
	switch reason {
	case status.ReasonUpstream, status.ReasonWave, status.ReasonWindow, status.ReasonDependency, status.ReasonPaused:
		return waiting
	case status.ReasonInvalid:
		return bad
	}
	return warning
}
