// Package charts holds the Helm chart that installs Sluice in a cluster.
package charts

import (
	"embed"
	"io/fs"
)

// Without "all:", files that start with an underscore would be left out.
//
//go:embed all:sluice
var files embed.FS

// Sluice returns the chart, with Chart.yaml at the root.
func Sluice() fs.FS {
	chart, _ := fs.Sub(files, "sluice") // Only an invalid name fails.
	return chart
}
