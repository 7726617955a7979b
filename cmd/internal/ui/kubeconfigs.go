package ui

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"sluice.dev/sluice/templates"
)

// kubeconfigIndex is a public interface.
type kubeconfigIndex struct {
	Kubeconfigs []kubeconfigEntry `json:"kubeconfigs"`
	// Incomplete says why a cluster that is not listed may still be in the fleet.
	Incomplete []string `json:"incomplete,omitempty"`
}

type kubeconfigEntry struct {
	templates.KubeconfigEntry
	Path string `json:"path"`
}

func (f *fleet) listKubeconfigs() []kubeconfigEntry {
	entries := []kubeconfigEntry{}
	for _, entry := range templates.Kubeconfigs(f.input.Definitions, f.input.Reports) {
		entries = append(entries, kubeconfigEntry{entry, link("kubeconfigs", entry.Management, entry.Cluster, "kubeconfig")})
	}
	return entries
}

// kubeconfigPath is empty for a cluster that has no kubeconfig.
func (f *fleet) kubeconfigPath(cluster string) string {
	entries := f.kubeconfigs()
	if index := slices.IndexFunc(entries, func(e kubeconfigEntry) bool { return e.Cluster == cluster }); index >= 0 {
		return entries[index].Path
	}
	return ""
}

// forPrograms answers in plain text where a page would. An unread or invalid repository must not look like an empty fleet.
func (s *Server) forPrograms(serve func(http.ResponseWriter, *http.Request, *fleet)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch f := s.state.Load().fleet; {
		case f == nil:
			http.Error(w, "the repository has not been read yet", http.StatusServiceUnavailable)
		case len(f.input.Definitions.Config.Errors) > 0:
			http.Error(w, f.input.Definitions.Config.Errors[0].Error(), http.StatusServiceUnavailable)
		default:
			serve(w, r, f)
		}
	}
}

func serveKubeconfigIndex(w http.ResponseWriter, r *http.Request, f *fleet) {
	answer := kubeconfigIndex{Kubeconfigs: f.kubeconfigs()}
	for _, blind := range f.input.Definitions.Blind {
		answer.Incomplete = append(answer.Incomplete, blind.Reason)
	}
	answer.Incomplete = slices.Compact(answer.Incomplete)
	index, err := json.MarshalIndent(answer, "", "  ")
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	send(w, r, http.StatusOK, append(index, '\n'))
}

func serveKubeconfig(w http.ResponseWriter, r *http.Request, f *fleet) {
	cluster := r.PathValue("cluster")
	content, err := templates.Kubeconfig(f.input.Definitions, f.input.Reports, cluster)
	if path := f.kubeconfigPath(cluster); err == nil && path != r.URL.Path {
		err = fmt.Errorf("the kubeconfig of %s is at %s", cluster, path)
	}
	if err != nil {
		code := http.StatusNotFound
		if f.input.Definitions.Hidden(cluster) != "" {
			code = http.StatusServiceUnavailable
		}
		http.Error(w, err.Error(), code)
		return
	}
	w.Header().Set("Content-Type", "application/yaml")
	w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", cluster+".kubeconfig"))
	send(w, r, http.StatusOK, content)
}
