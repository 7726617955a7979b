package verify

import (
	"slices"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	corev1 "k8s.io/api/core/v1"
)

// secretUse is a reference to a Secret in the stage's namespace.
type secretUse struct {
	name     string
	optional bool
}

func secretRef(arg v1alpha1.Argument) *v1alpha1.SecretKeyRef {
	if arg.ValueFrom == nil {
		return nil
	}
	return arg.ValueFrom.SecretKeyRef
}

func argSecrets(args []v1alpha1.Argument) []secretUse {
	var uses []secretUse
	for _, arg := range args {
		if ref := secretRef(arg); ref != nil {
			uses = append(uses, secretUse{name: ref.Name})
		}
	}
	return uses
}

func metricSecrets(m v1alpha1.Metric) []secretUse {
	switch p := m.Provider; {
	case p.Job != nil:
		return podSecrets(p.Job.Spec.Template.Spec)
	case p.Datadog != nil && p.Datadog.SecretRef.Namespaced:
		return []secretUse{{name: p.Datadog.SecretRef.Name}}
	}
	return nil
}

// podSecrets lists the Secrets that a Pod's processes can see.
func podSecrets(pod corev1.PodSpec) []secretUse {
	var uses []secretUse
	add := func(name string, optional *bool) {
		uses = append(uses, secretUse{name, optional != nil && *optional})
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, env := range container.Env {
			if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
				add(env.ValueFrom.SecretKeyRef.Name, env.ValueFrom.SecretKeyRef.Optional)
			}
		}
		for _, source := range container.EnvFrom {
			if source.SecretRef != nil {
				add(source.SecretRef.Name, source.SecretRef.Optional)
			}
		}
	}
	for _, volume := range pod.Volumes {
		switch {
		case volume.Secret != nil:
			add(volume.Secret.SecretName, volume.Secret.Optional)
		case volume.CSI != nil && volume.CSI.NodePublishSecretRef != nil:
			add(volume.CSI.NodePublishSecretRef.Name, nil)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					add(source.Secret.Name, source.Secret.Optional)
				}
			}
		}
	}
	return uses
}
