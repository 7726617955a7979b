package demo

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

//go:embed example
var example embed.FS

// addFiles copies a folder of the example into the clone, for this run's servers and date.
func (d *demo) addFiles(folder string) error {
	localize := strings.NewReplacer(
		"registry.example.com", d.registry,
		"http://metrics.example.com", d.metrics,
		"2099-01-01", time.Now().AddDate(0, 0, 3).Format(time.DateOnly),
	)
	root := "example/" + folder
	return fs.WalkDir(example, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := filepath.Join(d.clone(), strings.TrimPrefix(name, root))
		if entry.IsDir() {
			return os.MkdirAll(target, 0o755)
		}
		text, err := example.ReadFile(name)
		if err != nil {
			return err
		}
		return os.WriteFile(target, []byte(localize.Replace(string(text))), 0o644)
	})
}
