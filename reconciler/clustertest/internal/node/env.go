package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type environment map[string]string

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand follows Kubernetes: $$ is a dollar sign, and an unknown $(NAME) stays.
func (e environment) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := e[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}

func (e environment) expandAll(texts []string) (expanded []string) {
	for _, text := range texts {
		expanded = append(expanded, e.expand(text))
	}
	return expanded
}

// environment lays envFrom over the image's variables, and env over both.
func (c *container) environment(ctx context.Context, image []string) (environment, error) {
	env := environment{}
	for _, entry := range image {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	for _, from := range c.spec.EnvFrom {
		var data map[string]string
		var err error
		if ref := from.SecretRef; ref != nil {
			data, err = c.pod.secret(ctx, ref.Name, ref.Optional)
		} else if ref := from.ConfigMapRef; ref != nil {
			data, err = c.pod.configMap(ctx, ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[from.Prefix+key] = value
		}
	}
	for _, variable := range c.spec.Env {
		if variable.ValueFrom == nil {
			env[variable.Name] = env.expand(variable.Value)
		} else if value, ok, err := c.valueFrom(ctx, variable.ValueFrom); err != nil {
			return nil, err
		} else if ok {
			env[variable.Name] = value
		}
	}
	return env, nil
}

func (c *container) valueFrom(ctx context.Context, from *corev1.EnvVarSource) (value string, ok bool, err error) {
	var data map[string]string
	var key, owner string
	var optional *bool
	switch {
	case from.SecretKeyRef != nil:
		ref := from.SecretKeyRef
		key, owner, optional = ref.Key, "Secret "+ref.Name, ref.Optional
		data, err = c.pod.secret(ctx, ref.Name, optional)
	case from.ConfigMapKeyRef != nil:
		ref := from.ConfigMapKeyRef
		key, owner, optional = ref.Key, "ConfigMap "+ref.Name, ref.Optional
		data, err = c.pod.configMap(ctx, ref.Name, optional)
	case from.FieldRef != nil:
		return c.pod.fields()[from.FieldRef.FieldPath], true, nil
	default:
		err = errors.New("the stand-in node supports only secretKeyRef, configMapKeyRef and fieldRef in valueFrom")
	}
	if value, ok = data[key]; !ok && !isTrue(optional) {
		err = cmp.Or(err, fmt.Errorf("couldn't find key %s in %s", key, owner))
	}
	return value, ok, err
}

func (p *pod) secret(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	secret, err := p.node.client.CoreV1().Secrets(p.object.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, nil
}

func (p *pod) configMap(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	configMap, err := p.node.client.CoreV1().ConfigMaps(p.object.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	return configMap.Data, nil
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && isTrue(optional) {
		return nil
	}
	return err
}

func isTrue(b *bool) bool { return b != nil && *b }

// fields are the values of the downward API, by path.
func (p *pod) fields() map[string]string {
	fields := map[string]string{
		"metadata.name":           p.object.Name,
		"metadata.namespace":      p.object.Namespace,
		"metadata.uid":            string(p.object.UID),
		"spec.nodeName":           nodeName,
		"spec.serviceAccountName": p.object.Spec.ServiceAccountName,
		"status.hostIP":           loopback,
		"status.hostIPs":          loopback,
		"status.podIP":            loopback,
		"status.podIPs":           loopback,
	}
	for key, value := range p.object.Labels {
		fields["metadata.labels['"+key+"']"] = value
	}
	for key, value := range p.object.Annotations {
		fields["metadata.annotations['"+key+"']"] = value
	}
	return fields
}
