package ui

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"sluice.dev/sluice/gitstate"
)

const (
	clustersAPage = 20
	rowsAPage     = 30
	membersAPage  = 100
)

type clustersView struct {
	Query            string
	Clusters         []*cluster
	Rows             []matrixRow
	Pager, RowsPager pager
}

// matrixRow is one pipeline. Its cell for a cluster has the stages that run there.
type matrixRow struct {
	Pipeline *pipeline
	Cells    [][]*member
}

func clustersPage(r *http.Request, f *fleet) page {
	v := clustersView{Query: r.URL.Query().Get("q")}
	found := matching(f.clusters, v.Query, func(c *cluster) string { return c.search })
	slices.SortStableFunc(found, func(a, b *cluster) int { return cmp.Compare(b.Mark.Tone, a.Mark.Tone) })
	v.Clusters, v.Pager = paged(r, "page", clustersAPage, found)

	present := map[string]bool{}
	for _, c := range v.Clusters {
		for _, m := range c.Members {
			present[m.Key.Pipeline] = true
		}
	}
	var names []string
	names, v.RowsPager = paged(r, "rows", rowsAPage, slices.Sorted(maps.Keys(present)))
	for _, name := range names {
		row := matrixRow{Pipeline: f.pipelineNamed[name], Cells: make([][]*member, len(v.Clusters))}
		for _, s := range row.Pipeline.Stages {
			for _, m := range s.Members {
				if column := slices.Index(v.Clusters, f.clusterNamed[m.Cluster]); column >= 0 {
					row.Cells[column] = append(row.Cells[column], m)
				}
			}
		}
		v.Rows = append(v.Rows, row)
	}
	return page{template: "clusters", data: v, Title: "Clusters", Section: "clusters"}
}

type clusterView struct {
	*cluster
	Fingerprint string
	Kubeconfig  string
	Shown       []*member
	Pager       pager
}

func (s *Server) clusterPage(r *http.Request, f *fleet) page {
	c := f.clusterNamed[r.PathValue("cluster")]
	if c == nil {
		return missing("The repository has no cluster %q.", r.PathValue("cluster"))
	}
	v := clusterView{cluster: c}
	v.Fingerprint, _ = gitstate.Fingerprint(c.Report.Key) // An unsigned branch has none.
	if s.options.Kubeconfigs {
		v.Kubeconfig = f.kubeconfigPath(c.Name)
	}
	members := slices.Clone(c.Members)
	slices.SortStableFunc(members, func(a, b *member) int { return cmp.Compare(b.Mark.Tone, a.Mark.Tone) })
	v.Shown, v.Pager = paged(r, "page", membersAPage, members)
	return page{template: "cluster", data: v, Title: c.Name, Section: "clusters"}
}
