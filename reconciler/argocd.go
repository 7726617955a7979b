package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/deploy"
	"sluice.dev/sluice/reconciler/internal/store"
	"sluice.dev/sluice/templates"
)

// pinFor checks a deployment through Argo CD and commits its render. The commit
// has no effect until an Application is pinned to it, so it can come before the record.
func (t *turn) pinFor(ctx context.Context, actor *deploy.Stage, made rendering, next status.Deployment) (intent, error) {
	v := t.fresh()
	if err := t.abilities.usable(argoCD); err != nil {
		return intent{}, err
	} else if v == nil {
		return intent{}, errors.New("a deployment through Argo CD needs Git, which cannot be read now")
	}
	wish, err := t.expandArgoCD(next.Release)
	if err != nil {
		return intent{}, err
	}
	target, err := actor.Application(t.ArgoCDNamespace, wish.Application).Check(ctx, wish, t.claim())
	if err != nil {
		return intent{}, err
	}
	handover, err := actor.HandOver(ctx, made.objects, t.claim(), deploy.Local(target.Destination), t.goesBack(next))
	if err == nil {
		err = t.checkNotEmpty(next, len(handover.Refs), len(handover.Objects))
	}
	if err != nil {
		return intent{}, err
	}

	manifests, err := templates.Rendered{Objects: handover.Objects}.YAML()
	if err != nil {
		return intent{}, err
	}
	summary := fmt.Sprintf("%s: render %s", t.key, next.Release.Name)
	commit, err := t.branch.PublishRender(ctx, t.key, append([]byte("# "+summary+"\n"), manifests...), summary)
	if err != nil {
		return intent{}, fmt.Errorf("committing the render: %w", err)
	}
	p := intent{pin: &store.Pin{
		Wish: *t.record.Policy.ArgoCD, Target: target, Commit: commit,
		Repository: withoutCredentials(cmp.Or(v.Definitions.Config.StatusRepository, t.Git.URL)),
	}}
	if deploy.Local(target.Destination) {
		p.objects = handover.Refs
	}
	return p, nil
}

func (t *turn) expandArgoCD(release spec.Release) (spec.ArgoCD, error) {
	wish := *t.record.Policy.ArgoCD
	if t.git == nil {
		if pin := t.record.Work.Pin; pin != nil && pin.Wish == wish {
			return pin.Target, nil
		}
		return wish, errors.New("the stage's definition cannot be used now")
	}
	cluster, _, stage := t.head()
	scope := templates.Scope{Pipeline: t.key.Pipeline, Stage: t.key.Stage, Cluster: cluster, Release: release}
	for _, field := range []*string{&wish.Application, &wish.Project, &wish.Destination} {
		text, err := scope.Expand(*field)
		if err == nil && text == "" && *field != "" {
			err = fmt.Errorf("%s gives no text", *field)
		}
		if err != nil {
			return wish, spec.Problem{Position: stage.Position, Message: "argocd: " + err.Error()}
		}
		*field = text
	}
	return wish, nil
}

// withoutCredentials keeps an SSH user, which is part of the address by which Argo CD finds its own credentials.
func withoutCredentials(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.User == nil {
		return address
	}
	if parsed.User = url.User(parsed.User.Username()); parsed.Scheme != "ssh" {
		parsed.User = nil
	}
	return parsed.String()
}

// application gives the current deployment's Application and what it should say.
func (t *turn) application() (*deploy.Application, deploy.Pin, error) {
	work := t.record.Work
	pin := deploy.Pin{
		ArgoCD: work.Pin.Target, Repository: work.Pin.Repository, Path: gitstate.RenderedFolder(t.key), Commit: work.Pin.Commit,
		Run: work.ID, Settled: work.Settled,
	}
	if err := t.abilities.usable(argoCD); err != nil {
		return nil, pin, unavailable{err}
	}
	actor, err := t.actor(work.Namespace)
	if err != nil {
		return nil, pin, err
	}
	return actor.Application(t.ArgoCDNamespace, pin.Application), pin, nil
}

// unavailable is an integration that has gone. It says nothing of the release, so no timeout runs.
type unavailable struct{ error }

func (t *turn) pin(ctx context.Context) error {
	application, pin, err := t.application()
	if err != nil {
		return err
	}
	actor, err := t.actor(t.record.Work.Namespace)
	if err != nil {
		return err
	}
	// A verification runs here, wherever the objects go.
	if deploy.Local(pin.Destination) || t.record.Policy.Analysis.Run != nil {
		if err := actor.EnsureNamespace(ctx); err != nil {
			return err
		}
	}
	if _, err := application.Check(ctx, pin.ArgoCD, t.claim()); err != nil {
		return err
	}
	if err := application.Pin(ctx, pin); err != nil {
		return err
	}
	t.record.Work.Applied, t.record.Work.Step = true, store.StepHealth
	return nil
}

// releaseApplications lets go of those that the current deployment does not use. With objects, all that they deployed goes too.
func (t *turn) releaseApplications(ctx context.Context, objects bool) error {
	var errs []error
	t.record.Applications = slices.DeleteFunc(slices.Clone(t.record.Applications), func(name string) bool {
		if pin := t.record.Work.Pin; pin != nil && pin.Target.Application == name || t.abilities.usable(argoCD) != nil {
			return false
		}
		actor, err := t.actor(t.record.Work.Namespace)
		done := false
		if err == nil {
			done, err = actor.Application(t.ArgoCDNamespace, name).Release(ctx, objects)
		}
		errs = append(errs, err)
		return done && err == nil
	})
	return errors.Join(errs...)
}

// rewired says that the stage now deploys through another Application, or begins or ceases to use one.
func (t *turn) rewired() bool {
	wish, pin := t.record.Policy.ArgoCD, t.record.Work.Pin
	if wish == nil || pin == nil {
		return (wish == nil) != (pin == nil)
	}
	target, err := t.expandArgoCD(t.record.Facts.Current().Release)
	return err != nil || *wish != pin.Wish || target.Application != pin.Target.Application ||
		target.Project != "" && target.Project != pin.Target.Project || wish.Destination != target.Destination && target.Destination != pin.Target.Destination
}
