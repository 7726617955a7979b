package spec

// Order ranks tags that are not semantic versions.
type Order string

// The orders. The last tag in the order wins.
const (
	OrderLexical Order = "lexical"
	OrderNatural Order = "natural"
	OrderNewest  Order = "newest"
)

// Source is an image, a Helm chart or a Git repository, and how to choose its version.
type Source struct {
	// Name is what expressions and commands call the source.
	Name string `yaml:"name"`

	// Image is a repository without a tag. Exactly one of Image, Chart and Git is set.
	Image string `yaml:"image"`
	// Chart is oci://HOST/PATH/NAME, or a classic repository's URL followed by /NAME.
	Chart string `yaml:"chart"`
	// Git is a repository's URL.
	Git string `yaml:"git"`

	// Semver is a version range. With no selector at all, any stable version will do.
	Semver string `yaml:"semver"`
	// Tag follows the digest of one tag.
	Tag string `yaml:"tag"`
	// Order takes the last tag in that order.
	Order Order `yaml:"order"`
	// Include and Exclude are regular expressions for tags. A capture group in Include gives the sort key.
	Include string `yaml:"include"`
	Exclude string `yaml:"exclude"`

	// Aliases are other spellings of Image in manifests.
	Aliases []string `yaml:"aliases"`
	// Branch follows a branch of Git instead of its tags.
	Branch string `yaml:"branch"`
	// Paths are the parts of Git that count as a change, and that a render may read.
	Paths []string `yaml:"paths"`

	Position Position `yaml:"-"`
}

// Repository is the source's address as it was written.
func (s Source) Repository() string {
	return s.Image + s.Chart + s.Git
}
